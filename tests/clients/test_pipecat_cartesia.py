"""Pipecat's own Cartesia service, in a pipeline that plays in real time and keeps a history."""

import asyncio
import re
from dataclasses import dataclass, field

import numpy as np
import pytest

from mynah_cluster.audio.pcm import duration, from_pcm
from tests.clients.ears import words
from tests.clients.network import loopback_only
from tests.clients.scene import KEY, REPLY, SECOND_VOICE, SENTENCE, cancellations, directly
from tests.support.cluster import BOOK, eventually, serve
from tests.support.sounds import RATE

with loopback_only():
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
    from pipecat.services.cartesia.tts import CartesiaTTSService, GenerationConfig
    from pipecat.services.tts_service import TextAggregationMode
    from pipecat.transports.base_output import BaseOutputTransport
    from pipecat.transports.base_transport import TransportParams
    from pipecat.workers.runner import WorkerRunner

pytestmark = pytest.mark.usefixtures("offline")


class Loudspeaker(BaseOutputTransport):
    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))
        self.played = b""

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        self.played += frame.audio
        await asyncio.sleep(duration(frame.audio, frame.sample_rate))
        return True


@dataclass
class Call:
    loudspeaker: Loudspeaker
    context: LLMContext
    worker: PipelineWorker
    errors: list = field(default_factory=list)

    @property
    def history(self):
        return [message["content"] for message in self.context.get_messages()]

    @property
    def samples(self):
        assert self.errors == []
        return from_pcm(self.loudspeaker.played)

    async def write(self, text):
        tokens = map(frames.LLMTextFrame, re.findall(r"\s*\S{1,4}", text))
        start, end = frames.LLMFullResponseStartFrame(), frames.LLMFullResponseEndFrame()
        await self.worker.queue_frames([start, *tokens, end])

    async def until(self, condition):
        await asyncio.to_thread(eventually, condition)


def converse(cluster, script, api_key="unused", mode=None, voice="ljspeech", **settings):
    """Runs `await script(call)` in a started pipeline, and returns the call."""

    async def run():
        tts = CartesiaTTSService(
            url=f"{cluster.url.replace('http', 'ws')}/tts/websocket",
            api_key=api_key,
            settings=CartesiaTTSService.Settings(voice=voice, **settings),
            text_aggregation_mode=mode,
        )
        loudspeaker, context, started = Loudspeaker(), LLMContext(), asyncio.Event()
        worker = PipelineWorker(Pipeline([tts, loudspeaker, LLMAssistantAggregator(context)]))
        call = Call(loudspeaker, context, worker)
        worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        worker.add_event_handler("on_pipeline_error", lambda _, f: call.errors.append(f.error))
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        running = asyncio.create_task(runner.run())
        try:
            await asyncio.wait_for(started.wait(), 60)
            await script(call)
            await worker.queue_frame(frames.EndFrame())
            await asyncio.wait_for(asyncio.shield(running), 120)
        finally:
            await runner.cancel()
            await running
        return call

    return asyncio.run(run())


def replying(text):
    async def script(call):
        await call.write(text)
        await call.until(lambda: call.history or call.errors)

    return script


@pytest.mark.parametrize("mode", list(TextAggregationMode))
def test_a_reply_is_heard_and_reaches_the_history_as_it_was_written(piper, ears, mode):
    text = "Thank you for calling. Your 2 books cost $18.50, and will arrive on Monday."
    call = converse(piper, replying(text), mode=mode)
    assert words(ears.hear(call.samples)) == words(text)
    assert call.history == [text]


def test_sentences_that_it_cuts_wrongly_are_spoken_whole(piper, ears):
    text = "The box weighs approx. 3.5 kg. Read [the note. It helps](https://example.org/a) today."
    call = converse(piper, replying(text))
    said = "The box weighs approximately 3.5 kilograms. Read the note. It helps today."
    assert len(call.samples) == pytest.approx(len(directly(piper, text)), abs=0.1 * RATE)
    assert words(ears.hear(call.samples)) == words(said)
    assert call.history[0].startswith("The box weighs approx. 3.5 kg. Read [the note. It helps]")


def test_tokens_give_the_samples_of_http(piper):
    samples, whole = converse(piper, replying(REPLY), mode="token").samples, directly(piper, REPLY)
    assert np.array_equal(samples[: len(whole)], whole)
    assert not samples[len(whole) :].any()  # the transport fills its last block


def test_its_tags_are_not_spoken_and_its_speed_is_kept(piper, ears):
    service = CartesiaTTSService
    text = f"{service.EMOTION_TAG('happy')} Good morning. {service.PAUSE_TAG(1.5)} {SENTENCE}"
    call = converse(piper, replying(text), generation_config=GenerationConfig(speed=1.25))
    plain = f"Good morning. {SENTENCE}"
    assert words(ears.hear(call.samples)) == words(plain)
    assert len(call.samples) == pytest.approx(
        (len(directly(piper, plain)) + 1.5 * RATE) / 1.25, abs=0.1 * RATE
    )


def test_a_key_and_a_voice_and_wrong_ones(keyed, ears):
    call = converse(keyed, replying(SENTENCE), KEY, voice=SECOND_VOICE)
    assert words(ears.hear(call.samples)) == words(SENTENCE)
    assert "unknown voice" in converse(keyed, replying(SENTENCE), KEY, voice="nobody").errors[0]
    assert "401" in converse(keyed, replying(SENTENCE), "wrong").errors[0]


def test_an_interruption_frees_the_row_and_the_history_ends_where_the_speech_did(piper, ears):
    before, text, heard = cancellations(piper), f"{REPLY} {BOOK[:20_000]}", []

    async def script(call):
        await call.write(text)
        await call.until(lambda: len(call.loudspeaker.played) > 2 * 2.5 * RATE)
        await call.worker.queue_frame(frames.InterruptionFrame())
        await call.until(lambda: call.history and piper.active() == [0])
        heard.extend(words(await asyncio.to_thread(ears.hear, call.samples)))
        call.loudspeaker.played = b""
        await call.write(SENTENCE)
        await call.until(lambda: len(call.history) == 2)

    call = converse(piper, script, mode="token")
    assert cancellations(piper) == before + 1
    assert text.startswith(call.history[0])
    assert len(words(call.history[0])) == pytest.approx(len(heard), abs=2)
    assert call.history[1] == SENTENCE
    assert np.array_equal(call.samples[: len(whole := directly(piper))], whole)


def test_estimated_times_fill_the_history_too(pocket_folder):
    text = "Hello there. It costs $2."
    with serve("--model", pocket_folder, "--workers", 1) as cluster:
        assert converse(cluster, replying(text), voice="0").history == [text]
