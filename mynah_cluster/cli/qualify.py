"""Find the most streams that this host can hold, test that load, and write a profile."""

import logging
import multiprocessing
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from mynah_cluster.cli.options import (
    MODEL_HELP,
    absolute_if_path,
    add_model_options,
    model_options,
    perf_overrides,
    require_at_least,
)
from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.profiles.schema import QUALIFYING_SECONDS

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Run the same command again to resume."
    add = parser.add_argument
    add("--model", help=MODEL_HELP)
    add_model_options(parser)
    text = "the profile to write (default: %(default)s)"
    add("-o", "--output", type=Path, default="profile.toml", metavar="FILE", help=text)
    text = "try only workers of N threads (default: 1, 2 and 4)"
    add("--threads", type=int, metavar="N", help=text)
    add("--max-streams", type=int, metavar="N", help="search no higher, to keep some headroom")
    text = "the number of streams to try first (default: one for each worker)"
    add("--start-streams", type=int, metavar="N", help=text)
    text = "streams that a worker runs in one step (default: all that it has in the trial)"
    add("--max-batch", type=int, metavar="N", help=text)
    add("--no-listen", action="store_true", help="skip the word error rate when verifying")
    text = "the length of each trial of the search (default: %(default)s)"
    add("--screen-seconds", type=int, default=120, metavar="S", help=text)
    text = "the length of the last trial; less gives the status `screened` (default: %(default)s)"
    add("--soak-seconds", type=int, default=QUALIFYING_SECONDS, metavar="S", help=text)


def run(arguments: Namespace) -> None:
    from mynah_cluster.cli import verify
    from mynah_cluster.cluster.shape import ShapeRequest, plan_for
    from mynah_cluster.engines import registry
    from mynah_cluster.host import machine
    from mynah_cluster.profiles import files, schema
    from mynah_cluster.qualify import search
    from mynah_cluster.qualify.trials import Trials

    require_at_least(
        arguments, threads=1, max_streams=1, start_streams=1, screen_seconds=1, soak_seconds=1
    )
    host, output, options = machine.detect(), arguments.output, model_options(arguments)
    if output.exists():
        raise ConfigError(f"{output} exists; remove it, or name another with --output")
    request = ShapeRequest(threads=arguments.threads, max_batch=arguments.max_batch)
    planned = plan_for(options.device, request, host)
    shapes = [(len(planned.cpu_sets), len(planned.cpu_sets[0]))]
    if not (arguments.threads or planned.gpus):
        shapes = search.candidate_shapes(len(host.cpus.usable))

    prepared = registry.prepare(arguments.model, options)
    card = prepared.card
    model = schema.Model(
        name=absolute_if_path(arguments.model or card.name),
        precision=card.precision,
        flow_steps=options.flow_steps,
    )
    trials = Trials(
        *(host, model, card.fingerprint, output.with_suffix(".trials")),
        gpus=tuple(gpu.index for gpu in planned.gpus),
        perf_mode=arguments.perf_mode or "off",
        perf_options=perf_overrides(arguments),
        **({"max_batch": arguments.max_batch} if arguments.max_batch else {}),
    )
    show = partial(verify.show, [prepared], None, listen=not arguments.no_listen)
    if problems := _in_a_child(show) if planned.gpus else show():
        log.warning("verify failed, so the status will be only `screened`: %s", "; ".join(problems))

    lengths = arguments.screen_seconds, arguments.soak_seconds
    ceiling = arguments.max_streams or search.NO_CEILING
    best = search.search(shapes, trials.measure, *lengths, ceiling, arguments.start_streams)
    if best is None:
        raise MynahError(f"not even one stream of {card.name} was GOOD on this host")
    profile = trials.profile(best, verified=not problems)
    files.write_new(profile, output)
    print(f"\n{output} is {profile.status} for {best.streams} stream(s). Serve it with:")
    print(f"  mynah serve --profile {output}")


def _in_a_child(work: Callable[[], list[str]]) -> list[str]:
    """Call `work` in a new process, since one keeps its share of a GPU until it ends."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()
