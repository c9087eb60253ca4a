"""Measure the audio that a model makes per core, with every core busy and no server."""

import json
import shlex
import statistics
from argparse import ArgumentParser, Namespace

from mynah_cluster.cli.options import MODEL_HELP, add_model_options, model_options
from mynah_cluster.cli.table import print_table
from mynah_cluster.errors import ConfigError
from mynah_cluster.host import cpus


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    add_model_options(parser)
    add("--rows", type=int, nargs="+", default=[1, 4], metavar="N", help="streams a core (1 4)")
    add("--cores", type=int, metavar="N", help="(all that this process has)")
    add("--seconds", type=float, default=5, help="of each round (%(default)s)")
    add("--rounds", type=int, default=3, metavar="N", help="(%(default)s)")
    add("--peer", metavar="COMMAND", help="another program to time in the same rounds")
    add("--json", action="store_true", help="print every round's figure as JSON")


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import registry
    from mynah_cluster.qualify import bench

    host = cpus.detect()
    cores = len(host.usable) if arguments.cores is None else arguments.cores
    if not 1 <= cores <= len(host.usable):
        raise ConfigError(f"--cores is {cores}, but this process has {host}")
    if not all(value > 0 for value in (*arguments.rows, arguments.seconds, arguments.rounds)):
        raise ConfigError("--rows, --seconds and --rounds must be above 0")
    model = registry.prepare(arguments.model, model_options(arguments))
    contenders = [bench.ours(model, rows) for rows in dict.fromkeys(arguments.rows)]
    if arguments.peer:
        contenders.append(bench.peer(shlex.split(arguments.peer)))
    rounds = bench.race(contenders, host.usable[:cores], arguments.seconds, arguments.rounds)

    card = model.card
    if arguments.json:
        about = {"model": card.name, "precision": card.precision, "cores": cores}
        print(json.dumps(about | {"audio_seconds_per_core_second": rounds}, indent=2))
        return
    print(f"{card.name} ({card.precision}) on {cores} core(s), median of {arguments.rounds} rounds")
    header = ["", "audio-s/s per core", "range"]
    rows = [
        [name, f"{statistics.median(rates):.2f}", f"{min(rates):.2f} to {max(rates):.2f}"]
        for name, rates in rounds.items()
    ]
    if arguments.peer:
        header.append("against the peer")
        for row, rates in zip(rows, rounds.values(), strict=True):
            ratios = (a / b for a, b in zip(rates, rounds[bench.PEER], strict=True))
            row.append(f"{statistics.median(ratios):.2f}x")
    print_table(header, rows)
