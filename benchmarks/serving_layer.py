"""Measure the CPU cost of a real router and front door, with fake workers in place of a model.

python -m benchmarks.serving_layer [STREAMS ...]
"""

import math
import resource
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress

import psutil
from msgspec.structs import replace

from mynah_cluster.cluster.listener import listen
from mynah_cluster.config.policy import Policy
from mynah_cluster.frontdoor import process as frontdoor
from mynah_cluster.host.children import Child
from mynah_cluster.router import process as router
from mynah_cluster.router.core import Limits
from mynah_cluster.wire.keys import BindAddress, Endpoint
from mynah_cluster.wire.messages import Chunk, Hello, Report, Speak, Step
from mynah_cluster.wire.sockets import Link
from tests.support.fake_engine import card

STREAMS_PER_WORKER = 16
STEP_SECONDS, FRAME = 0.08, bytes(3840)
STEP = Step(STREAMS_PER_WORKER, STEP_SECONDS)
WARM_UP_STEPS, STEPS = 25, 75
REQUEST = (
    b'POST /v1/tts HTTP/1.1\r\nHost: a\r\nContent-Length: 27\r\n\r\n{"input":"a","stream":true}'
)


def measure(streams: int) -> None:
    with ExitStack() as stack:
        address = f"ipc://{stack.enter_context(tempfile.TemporaryDirectory())}/router"
        listener = stack.enter_context(listen("127.0.0.1", 0))
        fd = listener.fileno()
        routing = router.RouterSettings(BindAddress((address,)), Limits(None, streams, 60))
        roles = {
            "router": Child("router", router.__name__, routing),
            "front door": Child(
                "door",
                frontdoor.__name__,
                frontdoor.FrontDoorSettings(Endpoint(address), fd, 1, Policy(quiet=True)),
                fds=[fd],
            ),
        }
        for child in roles.values():
            stack.callback(child.kill)
        time.sleep(2)
        model = replace(card(), sample_rate=24_000)
        hello = Hello(model, STREAMS_PER_WORKER, 0, "fake", (), (model.name,))
        workers = {
            stack.enter_context(closing(Link(Endpoint(address), hello))): []
            for _ in range(math.ceil(streams / STREAMS_PER_WORKER))
        }
        time.sleep(0.5)
        clients = []
        for _ in range(streams):
            clients.append(stack.enter_context(socket.create_connection(listener.getsockname())))
            clients[-1].sendall(REQUEST)
            clients[-1].setblocking(False)

        def run(steps: int) -> float:
            """Run the fake workers, and return the chunks per second that each client received."""
            start, received = time.monotonic(), 0
            for step in range(steps):
                for link, held in workers.items():
                    held += [each.stream for each in link.receive() if isinstance(each, Speak)]
                    link.send(Report([Chunk(each, 0, FRAME) for each in held], steps=[STEP]))
                time.sleep(max(0, start + (step + 1) * STEP_SECONDS - time.monotonic()))
                for client in clients:
                    with suppress(BlockingIOError):
                        received += len(client.recv(1 << 20))
            return received / len(FRAME) / streams / (time.monotonic() - start)

        def cpu_seconds(child: Child) -> float:
            parent = psutil.Process(child.pid)
            return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children()))

        run(WARM_UP_STEPS)
        before = {name: cpu_seconds(child) for name, child in roles.items()}
        print(f"{streams} streams, {run(STEPS):.1f} chunks a second each")
        for name, child in roles.items():
            cost = (cpu_seconds(child) - before[name]) / (STEPS * streams)
            print(
                f"  {name}: {cost * 1e6:.1f} us a chunk, {STEP_SECONDS / cost:.0f} streams a core"
            )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for level in sys.argv[1:] or (64, 256, 1024):
        measure(int(level))
