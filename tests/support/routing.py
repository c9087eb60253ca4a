"""Drive a router's core by hand."""

from mynah_cluster.router.core import Limits, RouterCore
from mynah_cluster.wire.messages import End, Hello, Join, Reason, Report, Speak
from tests.support.fake_engine import card
from tests.support.speech import speak


def hello(model="m", slots=2, lineup=("m",), share=None, cpu=0, **about):
    return Hello(card(model, **about), slots, 1, "host", (cpu,), lineup, share)


def router(workers=("a",), slots=2, max_streams=None, max_queue=10):
    core = RouterCore(Limits(max_streams, max_queue, queue_seconds=5))
    core.receive("door", Join(), 0)
    for name in workers:
        core.receive(name, hello(slots=slots), 0)
    return core


def ask(core, stream, now=0, model="m", **more):
    return core.receive("door", speak("Hi", stream, model, **more), now)


def finish(core, worker, stream, reason=Reason.DONE):
    return core.receive(worker, Report(ends=[End(stream, reason)]), 0)


def placed(sends):
    return [(peer, message.stream) for peer, message in sends if isinstance(message, Speak)]


def ended(sends):
    return [(e.stream, e.reason) for _, m in sends if isinstance(m, Report) for e in m.ends]
