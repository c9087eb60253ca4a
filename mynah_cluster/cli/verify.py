"""Check that a model makes speech, as served and in f32. Exits with 1 if it does not."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from mynah_cluster.cli.options import MODEL_HELP, add_model_options, model_options
from mynah_cluster.engines.host_memory import NotEnoughMemoryError
from mynah_cluster.engines.seam import ModelOptions, PreparedModel
from mynah_cluster.errors import MynahError
from mynah_cluster.host.cpus import lone_threads
from mynah_cluster.table import print_table

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", help=MODEL_HELP)
    parser.add_argument("--voice", help="a name, an index or a mix; checked in its own language")
    parser.add_argument("--no-listen", action="store_true", help="skip the word error rate")
    add_model_options(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import registry

    name = arguments.model or registry.DEFAULT_MODEL  # a fallback would verify another model
    options = model_options(arguments)
    models = [registry.prepare(name, options)]
    if models[0].card.precision != "f32" or models[0].card.perf_options:
        try:
            models.append(registry.prepare(name, ModelOptions("f32", options.flow_steps)))
        except NotEnoughMemoryError:
            log.warning("this host has too little memory for f32, which is left out")
    if problems := show(models, arguments.voice, listen=not arguments.no_listen):
        raise MynahError(f"{models[0].card.name} failed: {'; '.join(problems)}")
    print("\nPassed.")


def show(models: Sequence[PreparedModel], voice: str | None, *, listen: bool) -> list[str]:
    """Print the findings side by side, and return the problems."""
    from mynah_cluster.qualify import verify
    from mynah_cluster.voices import resolve

    speaker = resolve.preset_speaker([card := models[0].card], voice=voice)
    recognizer = verify.whisper() if listen else None
    found = [
        verify.examine(model, speaker.preset, lone_threads(), recognizer, speaker.mix)
        for model in models
    ]
    most_errors = verify.HIGHEST_WORD_ERROR_RATE.get(found[0].language)
    columns = [
        ["sentences that stop", "characters a second", "floor in pauses, dB", "word error rate"],
        *(
            [
                f"{each.stopped} of {each.sentences}",
                "{:.1f} to {:.1f}".format(*each.paces),
                f"{each.floor_db:.0f}",
                "not measured" if each.word_error_rate is None else f"{each.word_error_rate:.1%}",
            ]
            for each in found
        ),
        [
            "all",
            "{:g} to {:g}".format(*found[0].pace_limits),
            f"at most {verify.HIGHEST_FLOOR_DB:g}",
            f"at most {most_errors:.0%}" if most_errors else "",
        ],
    ]
    print(f"{card.name}, {card.weights} weights, voice {speaker.name}")
    print_table(
        ["", *(each.precision for each in found), "limit"], list(zip(*columns, strict=True))
    )
    if listen and recognizer is None:
        print("For the word error rate, install this package with its [listen] extra.")
    return [f"in {each.precision} {problem}" for each in found for problem in each.problems]
