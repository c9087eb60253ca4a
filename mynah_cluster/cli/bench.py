"""Measure a model's audio per core and where the time goes, with no server."""

import json
import shlex
import statistics
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

import msgspec

from mynah_cluster.cli.options import MODEL_HELP, add_model_options, model_options
from mynah_cluster.errors import ConfigError
from mynah_cluster.host import cpus
from mynah_cluster.table import print_table

if TYPE_CHECKING:
    from mynah_cluster.qualify.bench import Result


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    add_model_options(parser)
    add(
        "--rows", type=int, nargs="+", default=[1, 4, 8], metavar="N", help="streams a core (1 4 8)"
    )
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
        try:
            contenders.append(bench.peer(shlex.split(arguments.peer)))
        except ValueError as error:
            raise ConfigError(f"--peer is not a command line: {error}") from None
    results = bench.race(contenders, host.usable[:cores], arguments.seconds, arguments.rounds)

    card = model.card
    if arguments.json:
        about = {"model": card.name, "weights": card.weights, "precision": card.precision}
        print(
            json.dumps(about | {"cores": cores, "results": msgspec.to_builtins(results)}, indent=2)
        )
        return
    print(f"{card.name}, {card.weights} weights, {card.precision}, on {cores} core(s)")
    peer = results.get(bench.PEER)
    columns = [_column(result, peer) for result in results.values()]
    labels = dict.fromkeys(label for column in columns for label in column)
    print_table(
        ["", *results],
        [[label, *(column.get(label, "") for column in columns)] for label in labels],
    )


def _column(result: "Result", peer: "Result | None") -> dict[str, str]:
    rates, rate = result.rates, statistics.median(result.rates)
    column = {
        "audio-s/s per core, median": f"{rate:.2f}",
        "  lowest to highest round": f"{min(rates):.2f}-{max(rates):.2f}",
    }
    if peer:
        ratios = (ours / theirs for ours, theirs in zip(rates, peer.rates, strict=True))
        column["  against the peer"] = f"{statistics.median(ratios):.2f}x"
    if costs := result.costs:
        column["  share of the matmul limit"] = f"{rate / costs.matmul_limit:.0%}"
        column["  with int8 at its own limit"] = f"{rate / costs.mixed_matmul_limit:.0%}"
        for stage, ms in costs.ms_an_audio_second.items():
            column[f"{stage}, ms an audio second"] = f"{ms:.1f}"
        column["memory, MB: private / PSS"] = f"{costs.private_mb:.0f} / {costs.pss_mb:.0f}"
    return column
