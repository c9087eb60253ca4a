"""Compare this code with an earlier release, on the same cores in one run.

    python -m benchmarks.against_release CHECKOUT MODEL throughput capacity engine

CHECKOUT is a folder with the release's code, which must run on this Python's packages.
SECONDS_A_ROUND (30) and ROUNDS (3) in the environment set the length of the run.
"""

import json
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil

import mynah_cluster
from benchmarks.compare import CPUS, ROUNDS, SECONDS, cpu_seconds, screen, summary
from mynah_cluster.config.declaration import flag_name
from mynah_cluster.host import machine
from mynah_cluster.qualify import bench, search, soak
from mynah_cluster.qualify.server import served
from mynah_cluster.qualify.trials import widths

HERE = Path(mynah_cluster.__file__).resolve().parents[1]
# Each side converts the model and names its own runner, through calls that every release has.
CANDIDATE = """
import json, sys
from mynah_cluster.engines import registry, seam
from mynah_cluster.qualify import bench
own = bench.ours(registry.prepare(sys.argv[1], seam.ModelOptions()), int(sys.argv[2]))
print(json.dumps([own.command, own.job]))
"""


def python(checkout: Path, program: str, *arguments: object) -> str:
    """Run a program on a checkout's code, as a server runs its children, and return its output."""
    command = [sys.executable, "-P", "-c", program, *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.check_output(command, env=env, text=True).strip()


def require_importable(checkout: Path) -> None:
    """Exit unless the checkout's package wins over the installed one."""
    found = Path(python(checkout, "import mynah_cluster; print(mynah_cluster.__file__)"))
    if found.resolve().parents[1] != checkout:
        sys.exit(f"{checkout} has no mynah_cluster that Python imports; it found {found.parent}")


@contextmanager
def serving(checkout: Path, model: str, streams: int):
    """Serve the model in the shape that `mynah qualify` gives this load."""
    flags = [f"{flag_name(name)}={value}" for name, value in widths(streams, len(CPUS)).items()]
    with served("--model", model, *flags, checkout=checkout) as (url, pid):
        server = psutil.Process(pid)
        for process in server.children(recursive=True):
            if process.environ().get("PYTHONPATH") != str(checkout):
                sys.exit(f"{' '.join(process.cmdline())} does not run the code in {checkout}")
        yield url, server


def compared(rates: dict[str, list[float]]) -> str:
    ours, theirs = rates.values()
    return summary(ours, theirs, [our / their for our, their in zip(ours, theirs, strict=True)])


def throughput(sides: dict[str, Path], arguments: Namespace) -> None:
    """Load the two servers in turns. Each idles during the other's round."""
    for streams in (each * len(CPUS) for each in arguments.streams_per_core):
        rates, used = {name: [] for name in sides}, dict.fromkeys(sides, 0)
        with ExitStack() as stack:
            servers = {
                name: stack.enter_context(serving(checkout, arguments.model, streams))
                for name, checkout in sides.items()
            }
            for _ in range(ROUNDS):
                for name, (url, server) in servers.items():
                    before = cpu_seconds(server)
                    report = soak.run(soak.Soak(url, streams, SECONDS, warm_up=3))
                    if report.failures or not report.figures.throughput:
                        sys.exit(f"{name} failed requests, or made no audio: {report.failures}")
                    used[name] += cpu_seconds(server) - before
                    rates[name].append(report.figures.throughput)
        our, their = (seconds[0] / seconds.sum() for seconds in used.values())
        print(
            f"throughput at {streams} streams: {compared(rates)}; "
            f"front door and router: {our:.1%} of the CPU against {their:.1%}",
            flush=True,
        )


def capacity(sides: dict[str, Path], arguments: Namespace) -> None:
    """Search for each side's highest GOOD level, with a fresh server for each screen."""
    shares = {}

    def measure(name: str, streams: int):
        with serving(sides[name], arguments.model, streams) as (url, server):
            before, report = cpu_seconds(server), screen(url, streams)
            used = cpu_seconds(server) - before
        shares[name, streams] = used[0] / used.sum()
        return report

    held = []
    for name, start in zip(sides, arguments.start_streams, strict=True):
        print(f"{name}:", flush=True)
        held.append(streams := search.highest_good(partial(measure, name), start))
        if streams:
            print(f"  at {streams}, front door and router: {shares[name, streams]:.1%} of the CPU")
    ratio = f": {held[0] / held[1]:.2f}x" if held[1] else ""
    print(f"streams held at GOOD: {held[0]} against {held[1]}{ratio}", flush=True)


def engine(sides: dict[str, Path], arguments: Namespace) -> None:
    """Time the engines in turns with no server, as one process on each core."""
    for rows in arguments.rows:
        candidates = []
        for name, checkout in sides.items():
            command, job = json.loads(python(checkout, CANDIDATE, arguments.model, rows))
            candidates.append(
                bench.Candidate(name, ["env", f"PYTHONPATH={checkout}", *command], job)
            )
        results = bench.run_rounds(candidates, CPUS, SECONDS, ROUNDS, with_costs=False)
        rates = {name: result.rates for name, result in results.items()}
        print(f"the engine at {rows} row(s), for each core: {compared(rates)}", flush=True)


def main() -> None:
    measures = {each.__name__: each for each in (throughput, capacity, engine)}
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("checkout", type=Path, help="a folder with the release's code")
    add("model", help="a model that both sides serve")
    add("measures", nargs="+", choices=measures)
    add("--streams-per-core", type=int, nargs="+", default=[4, 1], help="for throughput")
    text = "for capacity: the first level to try, for this code and for the release"
    add("--start-streams", type=int, nargs=2, default=[len(CPUS)] * 2, metavar="N", help=text)
    add("--rows", type=int, nargs="+", default=[1, 4], help="for engine")
    arguments = parser.parse_args()
    if min(*arguments.streams_per_core, *arguments.start_streams, *arguments.rows) < 1:
        parser.error("streams and rows must be at least 1")

    sides = {"this code": HERE, "the release": arguments.checkout.resolve()}
    os.environ["PYTHONPATH"] = str(HERE)  # for the load generator
    for checkout in sides.values():
        require_importable(checkout)
    print(f"{machine.detect().cpu_name}, {len(CPUS)} core(s): {HERE} against {arguments.checkout}")
    for name in arguments.measures:
        measures[name](sides, arguments)


if __name__ == "__main__":
    main()
