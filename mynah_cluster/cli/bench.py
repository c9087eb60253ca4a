"""Measure a model's throughput per core and the time in each stage, with no server."""

import json
import shlex
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from mynah_cluster.cli.options import (
    MODEL_HELP,
    add_model_options,
    model_options,
    perf_overrides,
    require_at_least,
)
from mynah_cluster.engines import host_memory, perf
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import ConfigError
from mynah_cluster.host import claims, cpus, gpus
from mynah_cluster.table import print_table

if TYPE_CHECKING:
    from mynah_cluster.qualify.bench import Result
    from mynah_cluster.qualify.compare import Side

_ROWS = {"cpu": [1, 4, 8], "cuda": [1, 64, 256]}
_FEWEST_OUTPUTS = 32
_Columns = dict[str, dict[str, str]]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    text = (
        "streams per core (repeatable; default: 1 4 8, or 1 64 256 on a GPU, "
        "and only the middle one with --compare)"
    )
    add("--rows", type=int, nargs="+", action="extend", metavar="N", help=text)
    add("--cores", type=int, metavar="N", help="cores to use (default: all of this process's)")
    add("--seconds", type=float, default=5, help="the length of a round (default: %(default)s)")
    add("--rounds", type=int, default=3, metavar="N", help="rounds to time (default: %(default)s)")
    add_exclusive = parser.add_mutually_exclusive_group().add_argument
    add_exclusive("--peer", metavar="COMMAND", help="another program to time in the same rounds")
    text = "compare the performance options that are given, or else all of them, with none"
    add_exclusive("--compare", action="store_true", help=text)
    text = f"texts whose audio --compare checks (default: {_FEWEST_OUTPUTS}, or one per stream)"
    add("--outputs", type=int, metavar="N", help=text)
    add("--json", action="store_true", help="print every round's figure as JSON")
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import registry

    if arguments.compare and not (arguments.perf_mode or any(perf_overrides(arguments).values())):
        # The contiguous cache is a fallback for a GPU, not an optimisation.
        unset = perf.OPTIONS.keys() - {"contiguous_kv", *perf_overrides(arguments)}
        vars(arguments).update(dict.fromkeys(unset, True))
    require_at_least(arguments, outputs=1)
    options = model_options(arguments)
    rows = list(dict.fromkeys(arguments.rows or _ROWS[options.device]))
    if not all(value > 0 for value in (*rows, arguments.seconds, arguments.rounds)):
        raise ConfigError("--rows, --seconds and --rounds must be above 0")
    cores = _cores(arguments.cores, options)
    model = registry.prepare(arguments.model, options)
    rows = rows[1:2] if arguments.compare and not arguments.rows else rows
    replicas = len(rows) * len(cores), sum(rows) * len(cores)
    host_memory.require([host_memory.Workers(model.card.name, model.memory, *replicas)])
    if arguments.compare:
        results, columns = _compare(arguments, model, options, rows, cores)
    else:
        results, columns = _time_rounds(arguments, model, rows, cores)

    card = model.card
    if arguments.json:
        about = {"model": card.name, "weights": card.weights, "precision": card.precision}
        more = {"cores": len(cores), "device": card.device, "perf_options": card.perf_options}
        print(json.dumps({**about, **more, "results": msgspec.to_builtins(results)}, indent=2))
        return
    where = gpus.own() if card.device == "cuda" else f"{len(cores)} core(s)"
    print(
        card.name, f"{card.weights} weights", card.precision, *card.perf_options, sep=", ", end=""
    )
    print(f", on {where}")
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    print_table(
        ["", *columns],
        [[label, *(column.get(label, "") for column in columns.values())] for label in labels],
    )


def _cores(wanted: int | None, options: ModelOptions) -> Sequence[int]:
    host = cpus.detect()
    if options.device == "cuda":
        if wanted not in (None, 1):
            raise ConfigError("one core drives a GPU; leave --cores out")
        wanted = 1
    if wanted is not None and not 1 <= wanted <= len(host.usable):
        raise ConfigError(f"--cores is {wanted}, but this process has {host}")
    with claims.locked() as others:
        others.take(chosen := others.free_first(host).usable[:wanted])
    return chosen


def _time_rounds(
    arguments: Namespace, model: PreparedModel, rows: Sequence[int], cores: Sequence[int]
) -> tuple[Mapping[str, Any], _Columns]:
    from mynah_cluster.qualify import bench

    candidates = [bench.ours(model, each) for each in rows]
    if arguments.peer:
        try:
            candidates.append(bench.peer(shlex.split(arguments.peer)))
        except ValueError as error:
            raise ConfigError(f"--peer is not a command line: {error}") from None
    results = bench.run_rounds(candidates, cores, arguments.seconds, arguments.rounds)
    peer = results.get(bench.PEER)
    return results, {name: _timing_column(result, peer) for name, result in results.items()}


def _compare(
    arguments: Namespace,
    model: PreparedModel,
    options: ModelOptions,
    rows: Sequence[int],
    cores: Sequence[int],
) -> tuple[Mapping[str, Any], _Columns]:
    from mynah_cluster.engines import registry
    from mynah_cluster.qualify.compare import compare

    if not model.card.perf_options:
        raise ConfigError(f"no performance option is on for {model.card.name}: nothing to compare")
    plain = registry.prepare(arguments.model, replace(options, perf=frozenset()))
    results, columns = {}, {}
    for each in rows:
        outputs = arguments.outputs or max(_FEWEST_OUTPUTS, each)
        sides = compare(plain, model, each, cores, arguments.seconds, arguments.rounds, outputs)
        for state, side in sides.items():
            name = f"{state}, {each} row{'s' * (each != 1)}"
            results[name], columns[name] = side, _compare_column(side, sides["off"])
    return results, columns


def _speed(
    rates: Sequence[float], baseline: str, baseline_rates: Sequence[float] | None
) -> dict[str, str]:
    column = {
        "audio-s/s per core, median": f"{statistics.median(rates):.2f}",
        "  lowest to highest round": f"{min(rates):.2f}-{max(rates):.2f}",
    }
    if baseline_rates:
        ratios = (ours / other for ours, other in zip(rates, baseline_rates, strict=True))
        column[f"  against {baseline}"] = f"{statistics.median(ratios):.2f}x"
    return column


def _timing_column(result: "Result", peer: "Result | None") -> dict[str, str]:
    column = _speed(result.rates, "the peer", peer.rates if peer else None)
    rate = statistics.median(result.rates)
    if costs := result.costs:
        if costs.matmul_limit:
            column["  share of the matmul limit"] = f"{rate / costs.matmul_limit:.0%}"
        for stage, ms in costs.ms_an_audio_second.items():
            column[f"{stage}, ms an audio second"] = f"{ms:.1f}" if ms >= 1 else f"{ms:.3f}"
        column["memory, MB: private / PSS"] = f"{costs.private_mb:.0f} / {costs.pss_mb:.0f}"
    return column


def _compare_column(side: "Side", off: "Side") -> dict[str, str]:
    column = _speed(side.rates, "off", off.rates)
    column["peak memory, MB"] = f"{side.peak_mb:.0f} ({side.peak_mb / off.peak_mb:.1%})"
    if side.peak_gpu_mb and off.peak_gpu_mb:
        share = side.peak_gpu_mb / off.peak_gpu_mb
        column["peak GPU memory, MB"] = f"{side.peak_gpu_mb:.0f} ({share:.1%})"
    column["outputs that are byte-identical"] = f"{side.identical} of {side.outputs}"
    return column
