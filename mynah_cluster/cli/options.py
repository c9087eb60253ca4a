"""Flags that several commands share."""

import os
from argparse import ArgumentParser, Namespace, _ActionsContainer

from mynah_cluster.catalog import PRECISIONS
from mynah_cluster.engines.seam import MAX_FLOW_STEPS, ModelOptions
from mynah_cluster.errors import ConfigError, quoted
from mynah_cluster.host import cpus
from mynah_cluster.paths import expanded

MODEL_HELP = "a name from `mynah models`, a Pocket folder or a Piper .onnx (pocket/english)"


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--precision", metavar="|".join(PRECISIONS), help="int8 for Pocket; Piper is always f32"
    )
    parser.add_argument(
        "--flow-steps", type=int, metavar="N", help="Pocket's solver steps a frame (1)"
    )


def model_options(arguments: Namespace) -> ModelOptions:
    problems, flow_steps = [], 1 if arguments.flow_steps is None else arguments.flow_steps
    if arguments.precision not in (None, *PRECISIONS):
        choices = " or ".join(PRECISIONS)
        problems.append(f"--precision must be {choices}, not {quoted(arguments.precision)}")
    if not 1 <= flow_steps <= MAX_FLOW_STEPS:
        problems.append(f"--flow-steps must be from 1 to {MAX_FLOW_STEPS}, not {flow_steps}")
    if problems:
        raise ConfigError(*problems)
    return ModelOptions(arguments.precision, flow_steps)


def add_data_dir(parser: _ActionsContainer) -> None:
    text = "where cloned voices are kept (MYNAH_DATA_DIR, or ~/.local/share/mynah)"
    parser.add_argument("--data-dir", metavar="FOLDER", help=text)


def add_text_options(parser: _ActionsContainer) -> None:
    add = parser.add_argument
    add("--pronunciations", metavar="FILE", help="lines of `written = spoken`")
    add("--segment-pause", type=float, metavar="S", help="silence between segments (0)")


def pronunciations(arguments: Namespace) -> dict[str, str]:
    from mynah_cluster.text.pronunciations import read

    return read(expanded(arguments.pronunciations)) if arguments.pronunciations else {}


def lasting_name(model: str) -> str:
    """A model's name for a profile, which will be read from another folder."""
    return str(path) if os.path.lexists(path := expanded(model)) else model


def flag_name(attribute: str) -> str:
    return f"--{attribute.replace('_', '-')}"


def require_at_least(arguments: Namespace, **lowest: float) -> None:
    if problems := [
        f"{flag_name(name)} must be at least {low}, not {value}"
        for name, low in lowest.items()
        if (value := getattr(arguments, name)) is not None and not value >= low
    ]:
        raise ConfigError(*problems)


def lone_threads() -> int:
    """For a model that has the host to itself. One stream gains nothing from more than four."""
    return min(4, len(cpus.detect().usable))
