"""Run one request on an engine, with no server."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from mynah_cluster.engines.seam import AnyEngine
from mynah_cluster.errors import MynahError
from mynah_cluster.wire.messages import Chunk, Report, Speak
from mynah_cluster.worker.replica import Replica


def speak_alone(engine: AnyEngine, speak: Speak) -> Iterator[Chunk]:
    return (chunk for report in reports_alone(engine, speak) for chunk in report.chunks)


def reports_alone(engine: AnyEngine, speak: Speak) -> Iterator[Report]:
    replica = Replica(engine, max_batch=1, logs_failures=False)
    replica.add(replace(speak, credit=math.inf))
    try:
        while replica.has_work:
            report = replica.step()
            yield report
            for end in report.ends:
                if not end.reason.is_complete:
                    raise MynahError(f"{engine.card.name} failed: {end.detail}")
    finally:
        replica.clear()


def warm(engine: AnyEngine) -> None:
    """Page the weights in and size the runtime's buffers ahead of the first request."""
    card = engine.card
    text = "This sentence warms the model before anybody is listening."
    for _ in speak_alone(
        engine, Speak("warm", card.name, text, card.default_voice, 0, 0, max_steps=8)
    ):
        pass
