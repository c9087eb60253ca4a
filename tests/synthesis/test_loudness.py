"""When voices are calibrated, and what requests get from that, on a fake engine."""

import asyncio
import gc
from collections import defaultdict
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from mynah_cluster.audio.pcm import from_pcm
from mynah_cluster.catalog import Voice
from mynah_cluster.config.policy import Policy
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor.http import kokoro_fastapi
from mynah_cluster.frontdoor.realtime import cartesia_messages
from mynah_cluster.synthesis.loudness import calibration, calibrator
from mynah_cluster.synthesis.request import parse
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.voices.store import VoiceStore, data_folder
from mynah_cluster.wire.messages import Cancel, Catalog, End, Reason, Speak
from mynah_cluster.worker.local_link import LocalLink
from tests.support.ebur128 import lufs
from tests.support.fake_engine import Distinct, card
from tests.support.sounds import RATE, speech_like

TEXT = "One two three four five six seven eight"
PEAKS = {"soft": 0.02, "loud": 0.9, "mute": 0}
VOICES = [Voice(name, language="en-US") for name in PEAKS]
CARD = replace(card("x/y", ("en-US", "es", "eo"), VOICES, mixes_voices=True), sample_rate=RATE)


class Engine(Distinct):
    """Each voice has its own level, and is half as loud in Spanish."""

    card = CARD

    def _sound(self, row):
        segment, peaks = row.segment, list(PEAKS.values())
        peak = sum(peaks[voice] * share for voice, share in segment.mix or [(segment.voice, 1)])
        return speech_like(0.25, peak=peak / (2 if segment.language == "es" else 1))


class Server(LocalLink):
    """A service on one replica, which records its calibrations and can hold them back."""

    def __init__(self, **policy):
        super().__init__(Engine())
        self.catalog = Catalog((CARD,), has_default=True)
        self.service = SpeechService(self, None, VoiceStore(data_folder()), Policy(**policy))
        self.calibrations, self.cancels, self.is_holding = [], [], False

    def send(self, message):
        if isinstance(message, Cancel):
            self.cancels.append(message.stream)
        if isinstance(message, Speak) and message.text != TEXT:
            self.calibrations.append(message)
            if self.is_holding:
                return True
        return super().send(message)

    def release(self):
        self.is_holding = False
        for held in self.calibrations:
            if held.stream not in self.cancels:
                super().send(held)

    async def say(self, **fields):
        request = parse({"input": TEXT, "response_format": "pcm"} | fields, stream=True)
        with ExitStack() as cleanup:
            log_fields = defaultdict(str, request_id="r")
            response = await self.service.speak(request, log_fields, cleanup)
            return b"".join([piece async for piece in response.audio.pieces()])

    def said(self, **fields):
        return self.play(self.say(**fields))

    def play(self, scene):
        self._changed = asyncio.Event()  # each run has a loop of its own
        return asyncio.run(asyncio.wait_for(self.run(scene), 30))

    async def waiting(self, count, **fields):
        """Start a request, and return it once this many calibrations have been sent."""
        task = asyncio.create_task(self.say(loudness=-20, **fields))
        await until(lambda: len(self.calibrations) == count)
        return task


async def until(condition):
    while not condition():
        await asyncio.sleep(0.001)


def level(pcm):
    return lufs(from_pcm(pcm), RATE)


def test_each_voice_mix_and_language_reaches_the_target_and_is_measured_once():
    server = Server()
    wanted = [{"voice": "soft"}, {"voice": "loud"}, {"voice": "soft(9)+loud"}, {"language": "es"}]
    for target in (-18, -30):
        levels = [level(server.said(loudness=target, **each)) for each in wanted]
        assert levels == pytest.approx([target] * 4, abs=0.2)
    for same in ({"language": "EN"}, {"language": "en_us"}, {"speed": 2}, {"sample_rate": 8000}):
        server.said(loudness=-20, **same)
    assert len(server.calibrations) == 4


def test_without_loudness_nothing_is_measured_and_volume_is_a_plain_gain():
    server = Server()
    plain = server.said()
    assert server.said(volume=1) == plain
    assert from_pcm(server.said(volume=3)) == pytest.approx(3 * from_pcm(plain), abs=1e-6)
    assert server.calibrations == []


def test_each_field_replaces_the_servers_default_of_its_name():
    server = Server(loudness=-20, volume=0.5)
    levels = [level(server.said(**given)) for given in ({}, {"loudness": -30}, {"volume": 1})]
    assert levels == pytest.approx([-26, -36, -20], abs=0.2)
    assert not any(server.said(volume=0))


def test_the_calibration_takes_nothing_from_the_request_or_the_server_that_needed_it():
    one, other = Server(), Server(pronunciations={"river": "stream"}, segment_pause=1)
    one.said(loudness=-20)
    other.said(loudness=-30, seed=7, temperature=1.5, speed=2, max_steps=1, normalize=False)
    assert replace(one.calibrations[0], stream="") == replace(other.calibrations[0], stream="")


def test_requests_at_once_share_a_calibration_that_outlives_the_first():
    async def scene():
        server.is_holding = True
        first = await server.waiting(1)
        others = [await server.waiting(1) for _ in range(3)]
        await asyncio.sleep(0.01)
        first.cancel()
        await asyncio.wait([first])
        server.release()
        return await asyncio.gather(*others)

    server = Server()
    assert server.play(scene()) == [Server().said(loudness=-20)] * 3
    assert len(server.calibrations) == 1


def test_only_two_calibrations_go_on_after_their_clients_have_gone():
    async def scene():
        server.is_holding = True
        for count, voice in enumerate(mixes, 1):
            (task := await server.waiting(count, voice=voice)).cancel()
            await asyncio.wait([task])
        await until(lambda: len(server.cancels) == 3)
        assert server.cancels == [each.stream for each in server.calibrations[2:]]
        server.release()
        for voice in mixes:
            await server.say(voice=voice, loudness=-20)

    server, mixes = Server(), [f"soft({weight})+loud" for weight in range(1, 6)]
    server.play(scene())
    assert len(server.calibrations) == 5 + 3


@pytest.mark.parametrize("is_awaited", [True, False])
def test_a_refused_calibration_is_the_requests_refusal_and_is_tried_again(is_awaited, caplog):
    async def scene():
        server.is_holding = True
        task = await server.waiting(1)
        if not is_awaited:
            task.cancel()
            await asyncio.wait([task])
        name = server.calibrations[0].stream
        server.streams[name].on_end(End(name, Reason.BUSY, "the queue is full"))
        await asyncio.sleep(0.01)
        if is_awaited:
            with pytest.raises(RequestError) as refusal:
                await task
            assert (refusal.value.status, refusal.value.code) == (503, "busy")
        server.is_holding = False
        return await server.say(loudness=-20)

    server = Server()
    assert level(server.play(scene())) == pytest.approx(-20, abs=0.2)
    gc.collect()
    assert "never retrieved" not in caplog.text


def test_a_calibration_survives_the_loss_of_its_worker():
    async def scene():
        task = await server.waiting(1)
        name = server.calibrations[0].stream
        await until(lambda: server.streams[name].fingerprint)
        server.send(Cancel(name))
        server.streams[name].on_end(End(name, Reason.LOST))
        return await task

    server = Server()
    assert server.play(scene()) == Server().said(loudness=-20)
    assert server.calibrations[1].resume.was_lost


def test_new_weights_are_measured_again_and_an_old_workers_result_is_not_kept(monkeypatch):
    async def count_after_two_requests():
        for _ in range(2):
            await server.say(loudness=-20)
            await asyncio.sleep(0.01)
        return len(server.calibrations)

    monkeypatch.setattr(calibrator, "_PROVISIONAL_SECONDS", 0)
    server = Server()
    assert server.play(count_after_two_requests()) == 1
    server.catalog = Catalog((replace(CARD, fingerprint="new"),), has_default=True)
    assert server.play(count_after_two_requests()) == 3


def test_a_silent_voice_is_refused_and_not_amplified():
    with pytest.raises(RequestError, match="'mute', which is nearly silent") as refusal:
        Server().said(voice="mute", loudness=-20)
    assert (refusal.value.status, refusal.value.param) == (400, "loudness")


def test_a_clone_is_known_by_its_recording_and_not_by_its_name():
    def key(name, recording):
        return calibration.key_of(Speaker(CARD, 0, SimpleNamespace(name=name, key=recording)), None)

    assert key("ann", "1") == key("bob", "1") != key("bob", "2")


@pytest.mark.parametrize("language", [*calibration.TEXTS, "en-GB", "zh-TW"])
def test_each_text_is_four_sentences_after_normalising(language):
    speaker = Speaker(card(languages=(language,)), 0)
    assert len(calibration.calibration_request(speaker, language).text.split("\n\n")) == 4


def test_a_language_with_no_text_reads_numbers():
    assert calibration.calibration_request(Speaker(CARD, 0), "eo").text.startswith("dudek unu")


def test_the_cache_drops_the_level_that_was_used_longest_ago():
    cache = calibration.LevelCache(size=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("loudness", value) for value in (16, 0, -13.9, -41, "-16", True, float("nan"))),
        *(("volume", value) for value in (-1, 11, "loud", float("inf"))),
    ],
)
def test_a_bad_value_is_refused_with_the_range(name, value):
    with pytest.raises(RequestError, match=r"must be a number from (-40 to -14|0 to 10),") as error:
        parse({"input": TEXT, name: value}, stream=True)
    assert error.value.param == name


@pytest.mark.parametrize(
    ("fields", "volume"),
    [({}, None), ({"volume_multiplier": 0}, 0), ({"volume_multiplier": 50, "volume": 2}, 2)],
)
def test_kokoro_fastapis_volume(fields, volume):
    assert kokoro_fastapi.parse({"input": TEXT} | fields, stream=True).volume == volume


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"generation_config": {"speed": "fast", "volume": None}}, (None, None)),
        ({"generation_config": {"volume": 1.5}, "volume": 3}, (1.5, None)),
        ({"volume": 0.5, "loudness": -16}, (0.5, -16)),
    ],
)
def test_cartesias_volume(fields, expected):
    request = cartesia_messages.settings(fields, Policy())
    assert (request.volume, request.loudness) == expected
