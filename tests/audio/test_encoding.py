import io
import random
import struct
import subprocess
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import av
import numpy as np
import pytest

from mynah_cluster.audio.encoding import CONTENT_TYPES, Encoder, bits_per_sample, output_rate
from mynah_cluster.audio.formats import FORMATS
from mynah_cluster.audio.pcm import from_pcm, to_pcm
from mynah_cluster.errors import RequestError
from tests.support.sounds import RATE, decode, save, speech_like, tone
from tests.support.speech import snr

SECONDS = 1.03
SPEECH = to_pcm(speech_like(SECONDS))
FRAME_BYTES = 3840  # 80 ms
EVERY_RATE = [
    (name, rate) for name, entry in FORMATS.items() for rate in entry.kilobits or (8000, 44_101)
]


def stream(audio_format, pcm, rate=RATE, speed=1):
    encoder = Encoder(audio_format, RATE, rate, speed)
    return encoder.header() + encoder.encode(pcm) + encoder.flush()


def whole_file(audio_format, pcm, rate=RATE, speed=1):
    encoder = Encoder(audio_format, RATE, rate, speed)
    body = encoder.encode(pcm) + encoder.flush()
    return encoder.header(len(body)) + body


def test_loud_samples_clip_and_do_not_wrap():
    pcm = to_pcm(np.array([2, -2, 0.25], np.float32))
    assert np.frombuffer(pcm, "<i2").tolist() == [32767, -32767, 8192]


def test_the_wav_header():
    encoder, body = Encoder("wav", 8000, 8000), to_pcm(tone(1, 8000))
    with wave.open(io.BytesIO(encoder.header(len(body)) + body)) as file:
        assert file.getparams()[:4] == (1, 2, 8000, 8000)
    streamed = encoder.header()
    assert (len(streamed), streamed[4:8], streamed[40:]) == (44, b"\xff" * 4, b"\xff" * 4)


@pytest.mark.parametrize("rate", [8000, 16_001, 24_000, 44_100])
def test_resampling_keeps_the_tone_however_the_input_is_cut(rate):
    pcm, rng = to_pcm(tone(1, 22_050)), random.Random(rate)

    def encode(cuts):
        encoder, edges = Encoder("pcm", 22_050, rate), [0, *sorted(cuts), len(pcm)]
        pieces = map(slice, edges, edges[1:])
        return b"".join(encoder.encode(pcm[piece]) for piece in pieces) + encoder.flush()

    whole = encode([])
    assert snr(from_pcm(whole)[200:-200], tone(1, rate)[200:-200]) > 70
    for count in (1, 5, 200):
        assert encode(rng.sample(range(0, len(pcm), 2), count)) == whole


@pytest.mark.parametrize(("audio_format", "rate"), EVERY_RATE)
def test_a_whole_file_holds_the_sound_and_its_exact_length(audio_format, rate):
    data = whole_file(audio_format, SPEECH, rate)
    decoded, expected = decode(data, audio_format, rate), decode(stream("pcm", SPEECH, rate), "pcm")
    if audio_format == "aac":  # ADTS cannot say what the codec added at either end
        assert 1024 <= len(decoded) - len(expected) < 2048
        decoded = decoded[1024:][: len(expected)]
    assert len(decoded) == len(expected)
    assert snr(decoded, expected) > {"opus": 10, "mp3": 15, "aac": 15}.get(audio_format, 30)


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
@pytest.mark.parametrize("samples", [24_000, 24_001, 23_040, 24_576, 24_957, 4_800])
def test_a_stream_keeps_its_last_sound(audio_format, samples):
    ending = tone(0.03, hertz=1000)
    pcm = to_pcm(np.concatenate([np.zeros(samples - len(ending), np.float32), ending]))
    decoded = decode(stream(audio_format, pcm), audio_format)
    assert 0 <= len(decoded) - samples < 0.1 * RATE
    assert np.sum(decoded**2) == pytest.approx(np.sum(ending**2), rel=0.15)


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
@pytest.mark.parametrize("speed", [0.25, 1, 4])
@pytest.mark.parametrize("samples", [0, 1])
def test_next_to_no_input_gives_a_file_that_plays(audio_format, speed, samples):
    for make in (stream, whole_file):
        data = make(audio_format, bytes(2 * samples), speed=speed)
        assert len(decode(data, audio_format)) < 0.1 * RATE


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
@pytest.mark.parametrize(("rate", "speed"), [(24_000, 1), (16_000, 0.7), (48_000, 3)])
def test_the_bytes_do_not_depend_on_chunks_or_threads(audio_format, rate, speed):
    expected, rng = stream(audio_format, SPEECH, rate, speed), random.Random(0)
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        for count in (3, 100):
            encoder = Encoder(audio_format, RATE, rate, speed)
            edges = [0, 0, *sorted(rng.sample(range(0, len(SPEECH), 2), count)), len(SPEECH)]
            pieces = [
                rng.choice([one, other]).submit(encoder.encode, SPEECH[start:end]).result()
                for start, end in pairwise(edges)
            ]
            assert encoder.header() + b"".join(pieces) + encoder.flush() == expected


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
def test_what_has_been_sent_is_never_two_frames_behind(audio_format):
    encoder = Encoder(audio_format, RATE, RATE)
    sent = encoder.header() + encoder.encode(SPEECH[:FRAME_BYTES])
    for frames in range(2, 10):
        piece = encoder.encode(SPEECH[(frames - 1) * FRAME_BYTES : frames * FRAME_BYTES])
        sent += piece
        assert piece
        assert len(decode(sent, audio_format)) / RATE > (frames - 2) * 0.08


@pytest.mark.parametrize("audio_format", CONTENT_TYPES)
def test_both_headers_have_one_length_and_a_streams_never_changes(audio_format):
    encoder = Encoder(audio_format, RATE, RATE)
    early = encoder.header()
    body = encoder.encode(SPEECH) + encoder.flush()
    assert encoder.header() == early
    assert len(encoder.header(len(body))) == len(early)


@pytest.mark.parametrize("audio_format", ["mp3", "opus", "flac", "wav"])
def test_a_whole_file_states_its_duration(audio_format):
    with av.open(io.BytesIO(whole_file(audio_format, SPEECH))) as file:
        track = file.streams.audio[0]
        delay = 0.0065 if audio_format == "opus" else 0  # FFmpeg counts Opus's lead-in
        assert float(track.duration * track.time_base) == pytest.approx(SECONDS + delay)


@pytest.mark.parametrize("rate", FORMATS["mp3"].rates)
def test_a_streamed_mp3_does_not_claim_to_be_empty(rate):
    header = Encoder("mp3", RATE, rate).header()
    (fields,) = struct.unpack_from(">I", header, header.index(b"Info") + 4)
    frame_and_byte_counts = 0b11
    assert not fields & frame_and_byte_counts


def test_flac_is_lossless_and_has_the_header_that_ffmpeg_would_write():
    data = whole_file("flac", SPEECH)
    samples = np.frombuffer(SPEECH, "<i2") / 32768
    assert np.array_equal(decode(data), samples)
    assert data[18:42] == save(samples, "flac")[18:42]  # the layout, length and checksum


@pytest.mark.parametrize("audio_format", ["mp3", "aac"])
def test_a_stream_decodes_in_small_pieces(audio_format):
    data, decoder = stream(audio_format, SPEECH), av.CodecContext.create(audio_format, "r")
    pieces = [*(data[start : start + 100] for start in range(0, len(data), 100)), b""]
    packets = [packet for piece in pieces for packet in decoder.parse(piece)]
    samples = sum(frame.samples for packet in packets for frame in decoder.decode(packet))
    assert 0 <= samples / RATE - SECONDS < 0.1


def test_ogg_pages_are_numbered_and_only_the_last_ends_the_stream():
    pages = stream("opus", SPEECH).split(b"OggS")[1:]
    flags, positions, numbers = zip(*(struct.unpack_from("<xBq4xI", p) for p in pages), strict=True)
    assert flags == (2, *[0] * (len(pages) - 2), 4)
    assert numbers == tuple(range(len(pages)))
    assert list(positions) == sorted(positions)


@pytest.mark.parametrize(("audio_format", "zero"), [("mulaw", b"\xff"), ("alaw", b"\xd5")])
def test_telephone_audio_is_one_bare_byte_a_sample(audio_format, zero):
    assert stream(audio_format, bytes(2 * RATE), output_rate(audio_format, None)) == zero * 8000


def test_a_rate_that_a_format_cannot_carry_is_refused():
    assert (output_rate("opus", None), output_rate("flac", 9000)) == (24_000, 9000)
    for audio_format, rate, offered in [
        ("opus", 22_050, "one of 8000, 12000, 16000, 24000, 48000 for opus"),
        ("mp3", 9000, "22050"),
        ("aac", 9000, "44100"),
        ("wav", 7999, "from 8000 to 48000"),
        ("mulaw", 0, "from 8000 to 48000"),
    ]:
        with pytest.raises(RequestError, match=offered) as refusal:
            output_rate(audio_format, rate)
        assert refusal.value.param == "sample_rate"


def test_what_each_format_says_of_itself():
    depths = {name: bits_per_sample(name) for name in ("mp3", "opus", "aac", "flac", "alaw")}
    assert depths == {"mp3": None, "opus": None, "aac": None, "flac": 16, "alaw": 8}
    light = [name for name in CONTENT_TYPES if not Encoder(name, 22_050, RATE).is_heavy]
    assert light == ["wav", "pcm"]
    assert Encoder("pcm", RATE, RATE, 1.5).is_heavy


def run_python(source):
    """In a process of its own, where a crash or a library's complaint can be seen."""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_pyav_is_loaded_only_for_a_codec_or_by_warm():
    run_python("""
import sys
from mynah_cluster.audio import clips, encoding
for name in encoding.CONTENT_TYPES:
    encoding.Encoder(name, 22050, 24000)
for name in ("wav", "pcm"):
    encoding.Encoder(name, 22050, 24000).header()
encoding.Encoder("wav", 22050, 24000, 2).encode(bytes(9600))
assert "av" not in sys.modules
encoding.warm()
assert "av" in sys.modules
""")


def test_abandoned_encoders_leave_no_memory_threads_or_noise():
    run_python("""
import psutil
from mynah_cluster.audio.encoding import CONTENT_TYPES, Encoder

def abandon(rounds):
    for name in list(CONTENT_TYPES) * rounds:
        Encoder(name, 22050, 24000, 1.1).encode(bytes(8000))
    process = psutil.Process()
    return process.memory_info().rss, process.num_threads()

(memory, threads), (later_memory, later_threads) = abandon(30), abandon(100)
assert later_memory - memory < 4 << 20, later_memory - memory
assert later_threads == threads
open_at_exit = Encoder("opus", 24000, 24000)
open_at_exit.encode(bytes(8000))
""")


def test_an_abandoned_codec_does_not_wait_for_the_garbage_collector():
    run_python("""
import gc, psutil
from mynah_cluster.audio.encoding import Encoder, warm

warm()
gc.disable()
memory = psutil.Process().memory_info().rss
for _ in range(50):
    Encoder("flac", 24000, 24000).encode(bytes(8000))  # 7 MB each
    Encoder("opus", 24000, 24000).header()
assert psutil.Process().memory_info().rss - memory < 40 << 20
""")


@pytest.mark.parametrize("speed", [0.5, 1, 1.4, 2])
def test_what_waits_for_more_input_is_less_than_pipers_closing_silence(speed):
    encoder, made = Encoder("pcm", 22_050, 24_000, speed), 0
    for hundredths in range(1, 200):
        made += len(encoder.encode(bytes(2 * 220)))
        assert hundredths * 220 / 22_050 - made / 48_000 * speed < 0.085
