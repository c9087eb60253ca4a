import io
import random
import struct
from functools import cache

import av
import numpy as np
import pytest

from mynah_cluster.audio import decoding
from mynah_cluster.audio.clips import CLIP_RATE, read_clip
from mynah_cluster.engines.pocket.cloning import ended_on_a_pause
from mynah_cluster.errors import RequestError
from tests.support.sounds import KINDS, decibels, pitch, save, silence, speech_like, tone

SPEECH = speech_like(2)
SPEECH_48K = speech_like(2, 48_000)


def noise(seconds, level):
    samples = np.random.default_rng(1).standard_normal(round(seconds * CLIP_RATE))
    return (samples * 10 ** (level / 20)).astype(np.float32)


def read(*parts, seconds=10):
    return read_clip(save(np.concatenate(parts), "wav-float"), seconds)


def refusal(data):
    with pytest.raises(RequestError) as caught:
        read_clip(data, 10)
    assert (caught.value.status, caught.value.param) == (400, "file")
    return caught.value


def assert_is_the_speech(data):
    clip = read_clip(data, 10)
    assert (clip.samples.dtype, clip.notes, clip.cut) == (np.float32, (), False)
    assert len(clip.samples) == pytest.approx(len(SPEECH), abs=0.1 * CLIP_RATE)
    assert pitch(clip.samples) == pytest.approx(140, abs=1)
    assert decibels(clip.samples) == pytest.approx(decibels(SPEECH), abs=1)


def patched(data, offset, layout, *values):
    data = bytearray(data)
    struct.pack_into(layout, data, offset, *values)
    return bytes(data)


@cache
def sample_file(kind):
    if kind == "amr":  # there is no encoder, but any bits after a frame's type are a valid frame
        rng = random.Random(0)
        return b"#!AMR\n" + b"".join(b"\x3c" + rng.randbytes(31) for _ in range(100))
    return save(SPEECH_48K, kind, 48_000)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file(kind):
    assert_is_the_speech(sample_file(kind))


def test_amr():
    assert len(read_clip(sample_file("amr"), 10).samples) == 2 * CLIP_RATE


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("wav", {"rf64": "always"}),
        ("wav", {"live": True}),
        ("flac", {"live": True}),
        ("webm", {"live": True}),
        ("mp4", {"live": True, "movflags": "frag_keyframe+empty_moov"}),
        ("mp4", {"picture": "mpeg4"}),
        ("mov", {"picture": "mpeg4"}),
        ("mp3", {"picture": "png", "title": "A voice"}),
        ("mp3", {"id3v2_version": "0", "write_xing": "0"}),
    ],
    ids=str,
)
def test_the_ways_a_file_can_be_written(kind, how):
    assert_is_the_speech(save(SPEECH, kind, **how))


def test_a_wav_whose_sizes_were_left_at_zero():
    assert_is_the_speech(patched(patched(save(SPEECH), 4, "<I", 0), 40, "<I", 0))


@pytest.mark.parametrize("kind", ["mp3", "flac"])
def test_a_tag_of_megabytes(kind):
    tag = b"ID3\3\0\0" + bytes([1, 0, 0, 0]) + bytes(1 << 21)
    assert_is_the_speech(tag + save(SPEECH, kind))


@pytest.mark.parametrize("kind", ["wav", "flac", "m4a", "mka", "aiff"])
def test_metadata_that_is_not_utf8(kind):
    data = save(SPEECH, kind, title="Andre's")
    assert b"Andre's" in data
    assert_is_the_speech(data.replace(b"Andre's", b"Andr\xe9's"))


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (44_100, 2), (192_000, 6), (11_111, 16)])
def test_any_rate_and_channel_count(rate, channels):
    assert_is_the_speech(save(np.tile(speech_like(2, rate), (channels, 1)), "wav-24", rate))


@pytest.mark.parametrize("kind", ["wav", "m4a-alac"])
def test_channels_in_opposite_phase_do_not_cancel(kind):
    assert_is_the_speech(save([SPEECH, -SPEECH], kind))


def test_a_speaker_on_one_channel_only():
    assert_is_the_speech(save([silence(2), 1.99 * SPEECH]))


def test_a_change_of_format_midway():
    first, second = speech_like(1, 44_100), np.tile(speech_like(1, 48_000), (2, 1))
    assert_is_the_speech(save(first, "aac", 44_100) + save(second, "aac", 48_000))


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "aac", "webm", "aiff"])
def test_a_truncated_file_gives_what_it_has(kind):
    data = save(speech_like(4), kind)
    assert 1.5 < len(read_clip(data[: len(data) // 2 + 1], 10).samples) / CLIP_RATE < 2.5


@pytest.mark.parametrize("peak", [0.1, 0.5, 1.0])
def test_an_ordinary_clip_comes_through_bit_for_bit(peak):
    samples = np.concatenate([silence(0.9), speech_like(2, peak=peak), silence(2)])
    clip = read(samples)
    assert (clip.samples.tobytes(), clip.notes) == (samples.tobytes(), ())


def test_samples_that_are_not_numbers_become_zero():
    broken, mended = SPEECH.copy(), SPEECH.copy()
    broken[[5, 500, 5000]], mended[[5, 500, 5000]] = [np.nan, np.inf, -np.inf], 0
    assert np.array_equal(read(broken).samples, mended)


@pytest.mark.parametrize("kind", ["wav", "mp3"])
def test_a_very_quiet_clip_is_made_louder(kind):
    clip = read_clip(save(speech_like(2, peak=10 ** (-55 / 20)), kind), 10)
    assert -26 < decibels(clip.samples) < -18
    assert ["louder" in note for note in clip.notes] == [True]


def test_making_a_clip_louder_does_not_overload_it():
    samples = SPEECH / 100
    samples[1000] = 0.3
    assert np.abs(read(samples).samples).max() == pytest.approx(0.9)


@pytest.mark.parametrize("at", [0, 2400, 2410, 2600, 143_620])
def test_a_click_in_quiet_speech_is_turned_down(at):
    samples = speech_like(6.01, peak=0.012)[:144_100]
    samples[at : at + 480] = tone(0.02, peak=0.9)
    clip = read(samples)
    assert ["Clicks" in clip.notes[0], "louder." in clip.notes[1]] == [True, True]
    assert -26 < decibels(clip.samples) < -18
    assert len(ended_on_a_pause(clip.samples)) > 5.9 * CLIP_RATE


def test_the_shortest_prompt_may_begin_with_a_pause():
    assert len(read(silence(0.5), SPEECH, SPEECH, seconds=1).samples) == CLIP_RATE


def test_a_gain_under_a_decibel_is_not_made():
    samples = speech_like(2, peak=0.03)
    samples[1000] = 0.87
    clip = read(samples)
    assert (clip.samples.tobytes(), clip.notes) == (samples.tobytes(), ())


@pytest.mark.parametrize(
    "rest",
    [silence(5), silence(50), noise(5, -60), np.concatenate([silence(5), noise(0.03, -15)])],
    ids=["zeros", "longer than the clip", "a room", "a click"],
)
def test_silence_does_not_count_toward_the_least_length(rest):
    assert refusal(save(np.concatenate([SPEECH[:7200], rest]))).code == "clip_too_short"


@pytest.mark.parametrize("scale", [32768, 1e30])
def test_floats_far_over_full_scale_are_brought_down(scale):
    clip = read(SPEECH * scale)
    assert np.abs(clip.samples).max() == pytest.approx(0.9)
    assert ["quieter" in note for note in clip.notes] == [True]


@pytest.mark.parametrize("seconds", [10, 30, 2.5])
def test_a_long_clip_is_cut_and_says_so(seconds):
    samples, kept = np.tile(SPEECH, 16), round(seconds * CLIP_RATE)
    clip = read(samples, seconds=seconds)
    assert np.array_equal(clip.samples, samples[:kept])
    assert (clip.cut, clip.notes) == (True, (f"The clip was cut to {seconds} s.",))
    assert not read(samples[:kept], seconds=seconds).cut
    assert read(samples[: kept + 1], seconds=seconds).cut


@pytest.mark.parametrize(
    "lead",
    [silence(2), silence(25), noise(12, -60), np.concatenate([noise(0.03, -15), silence(2.97)])],
    ids=["zeros", "longer than the clip", "a room", "a click"],
)
def test_a_long_lead_in_is_dropped(lead):
    clip = read(lead, np.tile(SPEECH, 6))
    assert np.array_equal(clip.samples[4800:], np.tile(SPEECH, 5)[:-4800])
    dropped = f"The first {len(lead) / CLIP_RATE - 0.2:g} s were silence, and were dropped."
    assert clip.notes == (dropped, "The clip was cut to 10 s.")


def dither(bits):
    return np.random.default_rng(0).choice([-1, 0, 0, 1], 6 * CLIP_RATE) / 2 ** (bits - 1)


@pytest.mark.parametrize(
    ("samples", "kind", "rate"),
    [
        (silence(6), "wav", 24_000),
        (silence(6), "mp3", 24_000),
        (silence(6), "wav-alaw", 8000),
        (silence(6) + 0.5, "wav", 8000),
        (silence(6) + np.nan, "wav-float", 44_100),
        (dither(16), "wav", 24_000),
        (dither(8), "wav-8", 24_000),
        (np.concatenate([silence(3), noise(0.02, -10), silence(3)]), "wav", 24_000),
    ],
)
def test_silence_is_refused(samples, kind, rate):
    assert refusal(save(samples, kind, rate)).code == "silent_clip"


def test_a_clip_under_a_second_is_refused():
    for samples in (SPEECH[:7200], SPEECH[:23_999], np.concatenate([silence(5), SPEECH[:7200]])):
        assert refusal(save(samples)).code == "clip_too_short"
    assert len(read(SPEECH[:24_000]).samples) == 24_000


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"Not a sound.\n" * 500,
        random.Random(0).randbytes(100_000),
        b"RIFF\0\0\0\0WAVE",
        b"\x89PNG\r\n\x1a\n" + bytes(100),
        patched(save(SPEECH), 24, "<I", 1),
        patched(save(SPEECH), 24, "<I", 2_000_000_000),
        patched(save(SPEECH), 22, "<H", 500),
        patched(save(SPEECH), 20, "<H", 0x7777),
    ],
    ids=["empty", "text", "random", "bare", "png", "1 Hz", "2 GHz", "500 channels", "odd codec"],
)
def test_what_is_not_audio_is_refused(data):
    assert refusal(data).code == "not_audio"


def test_a_film_with_no_sound_is_refused():
    assert "no audio track" in str(refusal(save(silence(0), "mp4", picture="mpeg4")))


def test_a_container_that_is_not_on_the_list_is_refused(monkeypatch):
    monkeypatch.setitem(KINDS, "nut", ("nut", "pcm_s16le"))
    assert refusal(save(SPEECH, "nut")).code == "not_audio"


PLAYLISTS = {
    "concat": "ffconcat version 1.0\nfile {path.name}\n",
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nfile://{path}\n#EXT-X-ENDLIST\n",
    "dash": (
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011" type="static"><Period>'
        '<AdaptationSet mimeType="audio/aac"><Representation id="0"><BaseURL>{path}</BaseURL>'
        "</Representation></AdaptationSet></Period></MPD>"
    ),
    "m3u": "{path}\n",
}


@pytest.fixture
def local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "private.aac"
    path.write_bytes(save(SPEECH, "aac"))
    return path


@pytest.mark.parametrize("kind", PLAYLISTS)
def test_a_playlist_is_not_followed(kind, local_file):
    assert refusal(PLAYLISTS[kind].format(path=local_file).encode()).code == "not_audio"


def test_a_playlist_could_open_nothing_even_if_it_were_on_the_list(local_file, monkeypatch):
    playlist = PLAYLISTS["concat"].format(path=local_file).encode()
    with av.open(io.BytesIO(playlist), "r", container_options={"protocol_whitelist": "file"}) as f:
        assert next(f.decode(audio=0)).samples  # unguarded, FFmpeg does follow it
    monkeypatch.setattr(decoding, "_CONTAINERS", "concat,aac")
    assert refusal(playlist).code == "not_audio"


def test_a_movie_that_keeps_its_sound_in_another_file_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.mov").write_bytes(save(SPEECH, "mov"))
    name, path = b"private.mov", b"/here/private.mov\0"
    record = struct.pack(">10x28p12x64p16xHH16x", b"disk", name, 1, 1)
    record += struct.pack(">hH", 2, len(path)) + path + struct.pack(">hH", -1, 0)
    alias = struct.pack(">I4s4x", 12 + len(record), b"alis") + record
    movie = save(silence(2), "mov")  # the same layout, so its offsets hold in the other file
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = movie.index(parent) - 4
        movie = patched(movie, at, ">I", struct.unpack_from(">I", movie, at)[0] + len(alias) - 12)
    movie = movie.replace(b"\0\0\0\x0curl \0\0\0\1", alias)

    (tmp_path / "reference.mov").write_bytes(movie)
    with av.open(tmp_path / "reference.mov", container_options={"enable_drefs": "1"}) as file:
        assert next(file.decode(audio=0)).to_ndarray().any()  # when asked, FFmpeg does follow it
    assert refusal(movie).code == "clip_too_short"


@pytest.fixture
def decoded_seconds(monkeypatch):
    """How much audio FFmpeg has been made to decode."""
    durations, frames = [], decoding._frames

    def counted(container):
        for frame in frames(container):
            durations.append(frame.samples / frame.sample_rate)
            yield frame

    monkeypatch.setattr(decoding, "_frames", counted)
    return lambda: sum(durations)


def test_little_of_a_long_file_is_decoded(decoded_seconds):
    assert read_clip(save(SPEECH, "aac") * 1000, 10).cut
    assert 10 < decoded_seconds() < 11


def test_the_search_for_speech_gives_up(decoded_seconds):
    error = refusal(save(silence(2), "aac") * 1000)
    assert (error.code, "the first 70" in str(error)) == ("silent_clip", True)
    assert 70 < decoded_seconds() < 71


@pytest.mark.parametrize(("limit", "value"), [("_MAX_VALUES", 50_000), ("_MAX_PACKETS", 50)])
def test_a_file_that_takes_too_much_work_counts_as_cut(monkeypatch, limit, value):
    monkeypatch.setattr(decoding, limit, value)
    clip = read_clip(save(speech_like(4), "aac"), 10)
    assert clip.cut
    assert len(clip.samples) < 2.5 * CLIP_RATE


def test_endless_changes_of_format_are_not_followed(decoded_seconds):
    pair = save(SPEECH_48K[4000:5000], "aac", 48_000) + save(SPEECH_48K[4000:5000], "aac", 44_100)
    assert read_clip(pair * 1000, 30).cut
    assert decoded_seconds() < 6


def damaged(data, rng):
    if rng.random() < 0.25:
        return data[: rng.randrange(rng.choice([200, len(data)]))]
    data = bytearray(data)
    for _ in range(rng.choice([1, 3, 20])):
        # Most of a file's structure is near one end.
        at = rng.choice([rng.randrange(100), -rng.randrange(5, 900), rng.randrange(len(data))])
        damage = rng.choice([rng.randbytes(1), b"\xff" * 4, bytes(4)])
        data[at : at + len(damage)] = damage
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*KINDS, "amr"])
def test_a_damaged_file_gives_a_clip_or_a_refusal_and_no_noise(kind, capfd):
    rng = random.Random(kind)
    for _ in range(20):
        try:
            clip = read_clip(damaged(sample_file(kind), rng), 2)
        except RequestError as error:
            assert error.code in {"not_audio", "silent_clip", "clip_too_short"}
        else:
            assert CLIP_RATE <= len(clip.samples) <= 2 * CLIP_RATE
            assert np.abs(clip.samples).max() < 4
    assert capfd.readouterr().err == ""
