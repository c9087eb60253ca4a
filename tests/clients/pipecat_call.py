"""A Pipecat pipeline that plays a speech service's audio in real time and keeps a history."""

import asyncio
import re
from dataclasses import dataclass, field

from mynah_cluster.audio.pcm import duration, from_pcm
from tests.clients.network import loopback_only
from tests.support.cluster import eventually

with loopback_only():
    from pipecat.frames import frames
    from pipecat.pipeline.pipeline import Pipeline
    from pipecat.pipeline.worker import PipelineWorker
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMAssistantAggregator
    from pipecat.transports.base_output import BaseOutputTransport
    from pipecat.transports.base_transport import TransportParams
    from pipecat.workers.runner import WorkerRunner


class Loudspeaker(BaseOutputTransport):
    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))
        self.played = b""

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_frame(self, frame):
        if not isinstance(frame, frames.OutputAudioRawFrame):
            return False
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


async def run_pipeline(worker, errors, script):
    """Starts a pipeline, awaits `script()` and ends it. Its errors are added to `errors`."""
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    worker.add_event_handler("on_pipeline_error", lambda _, frame: errors.append(frame.error))
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    try:
        await asyncio.wait_for(started.wait(), 60)
        await script()
        await worker.queue_frame(frames.EndFrame())
        await asyncio.wait_for(asyncio.shield(running), 120)
    finally:
        await runner.cancel()
        await running


def make_call(new_tts, script):
    """Runs `await script(call)` in a started pipeline, and returns the call."""

    async def run():
        loudspeaker, context = Loudspeaker(), LLMContext()
        worker = PipelineWorker(Pipeline([new_tts(), loudspeaker, LLMAssistantAggregator(context)]))
        call = Call(loudspeaker, context, worker)
        await run_pipeline(worker, call.errors, lambda: script(call))
        return call

    return asyncio.run(run())


def replying(text):
    async def script(call):
        await call.write(text)
        await call.until(lambda: call.history or call.errors)

    return script
