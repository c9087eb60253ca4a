"""Pipecat's own OpenAI service, in a pipeline, against a running cluster."""

import asyncio

import numpy as np
import pytest

from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.pipecat_call import run_pipeline
from tests.clients.scene import (
    KEY,
    REPLY,
    SECOND_VOICE,
    SENTENCE,
    cancellations,
    directly,
    wait_until_freed,
)
from tests.support.cluster import BOOK, eventually
from tests.support.sounds import RATE

with loopback_only():
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.frame_processor import FrameProcessor
    from pipecat.services.openai.tts import OpenAITTSService

pytestmark = pytest.mark.usefixtures("offline")


class Speaker(FrameProcessor):
    """Stands where a transport's output would, and like one forgets what is interrupted."""

    def __init__(self):
        super().__init__()
        self.audio, self.errors, self.interrupted = [], [], False

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.TTSAudioRawFrame):
            self.audio.append(frame)
        elif isinstance(frame, frames.InterruptionFrame):
            self.audio, self.interrupted = [], True
        await self.push_frame(frame, direction)

    def samples(self):
        assert self.errors == []
        assert {(frame.sample_rate, frame.num_channels) for frame in self.audio} == {(RATE, 1)}
        return from_pcm(b"".join(frame.audio for frame in self.audio))


def converse(cluster, script, api_key="unused", **settings):
    """Runs `await script(worker, speaker)` in a started pipeline, and returns the speaker."""

    async def run():
        changed = {"settings": OpenAITTSService.Settings(**settings)} if settings else {}
        tts = OpenAITTSService(base_url=f"{cluster.url}/v1", api_key=api_key, **changed)
        speaker = Speaker()
        worker = PipelineWorker(Pipeline([tts, speaker]))
        await run_pipeline(worker, speaker.errors, lambda: script(worker, speaker))
        return speaker

    return asyncio.run(run())


async def say_the_sentence(worker, speaker):
    await worker.queue_frame(frames.TTSSpeakFrame(SENTENCE))


def test_the_defaults_speak_a_language_models_reply(piper, ears):
    async def script(worker, speaker):
        tokens = [frames.LLMTextFrame(f"{word} ") for word in REPLY.split()]
        start, end = frames.LLMFullResponseStartFrame(), frames.LLMFullResponseEndFrame()
        await worker.queue_frames([start, *tokens, end])

    assert words(ears.hear(converse(piper, script).samples())) == words(REPLY)


def test_tts_1_gives_every_sample(piper):
    samples = converse(piper, say_the_sentence, model="tts-1").samples()
    assert np.array_equal(samples, directly(piper))


def test_speed_and_instructions(piper, ears):
    samples = converse(piper, say_the_sentence, speed=1.5, instructions="Be warm.").samples()
    assert len(samples) == pytest.approx(len(directly(piper)) / 1.5, rel=0.03)
    assert words(ears.hear(samples)) == words(SENTENCE)


def test_a_key_and_a_wrong_one(keyed, ears):
    assert words(ears.hear(converse(keyed, say_the_sentence, KEY).samples())) == words(SENTENCE)
    refused = converse(keyed, say_the_sentence, "wrong")
    assert refused.audio == []
    assert "the API key is not valid" in refused.errors[0]


def test_another_voice_needs_an_alias(keyed, ears):
    assert (
        "is not supported" in converse(keyed, say_the_sentence, KEY, voice=SECOND_VOICE).errors[0]
    )
    samples = converse(keyed, say_the_sentence, KEY, voice="nova").samples()
    assert np.array_equal(samples, directly(keyed, voice=SECOND_VOICE))
    assert not np.array_equal(samples, directly(keyed))
    assert words(ears.hear(samples)) == words(SENTENCE)


def test_an_interruption_frees_the_row_and_leaves_no_old_audio(piper):
    before = cancellations(piper)

    async def script(worker, speaker):
        await worker.queue_frame(frames.TTSSpeakFrame(BOOK))
        await asyncio.to_thread(eventually, lambda: speaker.audio)
        assert piper.active() == [1]
        await worker.queue_frame(frames.InterruptionFrame())
        await asyncio.to_thread(eventually, lambda: speaker.interrupted)
        await asyncio.to_thread(wait_until_freed, piper, before)
        await say_the_sentence(worker, speaker)

    assert np.array_equal(converse(piper, script).samples(), directly(piper))
