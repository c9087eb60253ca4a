"""The messages of a worker with the most slots, on real sockets."""

from contextlib import closing

import pytest

from mynah_cluster.config.settings import MAX_SLOTS
from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.wire.keys import BindAddress, Endpoint
from mynah_cluster.wire.messages import Chunk, End, Reason, Report, Step
from mynah_cluster.wire.sockets import Link, RouterSocket
from tests.support.cluster import eventually
from tests.support.routing import hello

NAMES = [f"{n:016x}/{n:012x}" for n in range(MAX_SLOTS)]


@pytest.mark.parametrize(("frames", "messages"), [(1, 1), (3, 4)])
def test_a_report_of_the_widest_step_gets_through_with_its_ends_last(frames, messages):
    chunks = [Chunk(name, 0, bytes(3840 * frames)) for name in NAMES]
    report = Report(chunks, [End(NAMES[0], Reason.DONE)], steps=[Step(MAX_SLOTS, 0.05)])
    received = []

    def has_ended():
        received.extend(x for _, x in router.receive() if isinstance(x, Report))
        return received and received[-1].ends

    with (
        temporary_folder("/tmp") as folder,
        closing(RouterSocket(BindAddress((f"ipc://{folder}/router",)))) as router,
        closing(Link(Endpoint(f"ipc://{folder}/router"), hello(slots=MAX_SLOTS))) as link,
    ):
        eventually(lambda: link.keep_alive() or link.send(report))
        eventually(has_ended)
    assert [chunk for each in received for chunk in each.chunks] == chunks
    rest = [(each.ends, each.steps) for each in received]
    assert rest == [([], [])] * (messages - 1) + [(report.ends, report.steps)]
