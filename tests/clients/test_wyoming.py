"""The `wyoming` package's own client, sending what Home Assistant sends."""

import asyncio

import pytest
import soxr
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeStopped,
    SynthesizeVoice,
)

from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import words
from tests.clients.scene import REPLY, SENTENCE
from tests.support.sounds import RATE

pytestmark = pytest.mark.usefixtures("offline")


def exchange(cluster, sent, last):
    async def run():
        async with (
            AsyncTcpClient("127.0.0.1", cluster.wyoming_port) as client,
            asyncio.timeout(120),
        ):
            for each in sent:
                await client.write_event(each.event())
            events = [await client.read_event()]
            while not last.is_type(events[-1].type):
                events.append(await client.read_event())
            return events

    return asyncio.run(run())


def samples_of(events):
    start = AudioStart.from_event(events[0])
    assert (start.rate, start.width, start.channels) == (22_050, 2, 1)
    chunks = [AudioChunk.from_event(each) for each in events if AudioChunk.is_type(each.type)]
    return soxr.resample(from_pcm(b"".join(chunk.audio for chunk in chunks)), start.rate, RATE)


def test_each_voice_that_is_described_speaks_without_the_key(keyed, ears):
    (program,) = Info.from_event(exchange(keyed, [Describe()], Info)[0]).tts
    described = [(voice.name, voice.languages, voice.installed) for voice in program.voices]
    assert described == [("ljspeech", ["en-US"], True), ("john", ["en-US"], True)]
    for voice in program.voices:
        events = exchange(keyed, [Synthesize(SENTENCE, SynthesizeVoice(voice.name))], AudioStop)
        assert words(ears.hear(samples_of(events))) == words(SENTENCE)


def test_a_stream_is_heard_once(piper, ears):
    chunks = [SynthesizeChunk(f"{word} ") for word in REPLY.split()]
    start = SynthesizeStart(SynthesizeVoice(language="en_US"))
    events = exchange(
        piper, [start, *chunks, Synthesize(REPLY), SynthesizeStop()], SynthesizeStopped
    )
    assert words(ears.hear(samples_of(events))) == words(REPLY)
