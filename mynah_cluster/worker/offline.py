"""Run one request on an engine, with no server."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from mynah_cluster.engines.seam import AnyEngine, Clone, VoiceState
from mynah_cluster.errors import MynahError
from mynah_cluster.wire.messages import Chunk, End, Learn, Reason, Report, Speak
from mynah_cluster.worker.replica import Replica


def speak_offline(engine: AnyEngine, speak: Speak, clone: Clone | None = None) -> Iterator[Chunk]:
    return (chunk for report in reports_offline(engine, speak, clone) for chunk in report.chunks)


def reports_offline(
    engine: AnyEngine, speak: Speak, clone: Clone | None = None
) -> Iterator[Report]:
    """Yield each step's report. The last has the End, which a TextStream needs to go on."""
    replica = Replica(engine, max_batch=1, logs_failures=False)
    if clone:
        replica.clones.keep(clone)
    replica.add(replace(speak, credit=math.inf, clone=clone.key if clone else None))
    return _reports(replica, engine.card.name)


def learn_offline(engine: AnyEngine, order: Learn) -> VoiceState:
    replica = Replica(engine, max_batch=1, logs_failures=False)
    replica.learn(order)
    parts = [part for report in _reports(replica, engine.card.name) for part in report.parts]
    return VoiceState(b"".join(part.data for part in parts), parts[0].frames)


def raise_if_failed(end: End, model: str) -> None:
    if end.reason is Reason.REFUSED:
        raise MynahError(end.detail)
    if not end.reason.is_complete:
        raise MynahError(f"{model} failed: {end.detail}")


def _reports(replica: Replica, model: str) -> Iterator[Report]:
    try:
        while replica.has_work:
            report = replica.step()
            yield report
            for end in report.ends:
                raise_if_failed(end, model)
    finally:
        replica.clear()


def warm(engine: AnyEngine) -> None:
    """Page the weights in and size the runtime's buffers ahead of the first request."""
    for _ in warming(engine):
        pass


def warming(engine: AnyEngine) -> Iterator[Report]:
    """Do as `warm` does, yielding after each step."""
    card = engine.card
    text = "This sentence warms the model before anybody is listening."
    speak = Speak("warm", card.name, text, card.default_voice, 0, 0, max_steps=8)
    return reports_offline(engine, replace(speak, language=card.language_for(speak.voice)))
