"""Flags that several commands share."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace, _ActionsContainer

from mynah_cluster.catalog import DEVICES, PRECISIONS
from mynah_cluster.engines import perf
from mynah_cluster.engines.seam import MAX_FLOW_STEPS, ModelOptions, wrong_choices
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.host import gpus
from mynah_cluster.paths import expanded

MODEL_HELP = (
    "a name from `mynah models`, a Pocket, Kokoro or Magpie folder, or a Piper .onnx "
    "(pocket/english)"
)


def add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="|".join(DEVICES), help="cuda is for NVIDIA GPUs (cpu)")
    text = (
        "f32 is the reference; mixed runs Piper and Kokoro on our own kernels "
        "(mixed for those, int8 for Pocket and Magpie, f16 on a GPU)"
    )
    add("--precision", metavar="|".join(PRECISIONS), help=text)
    add("--flow-steps", type=int, metavar="N", help="Pocket's solver steps a frame (1)")
    add = parser.add_argument_group("performance options").add_argument
    add("--perf-mode", metavar="|".join(perf.MODES), help="fast turns on all that follow (off)")
    for name, text in perf.OPTIONS.items():
        add(flag_name(name), action=BooleanOptionalAction, help=text)


def model_options(arguments: Namespace, runs: bool = True) -> ModelOptions:
    """If the command `runs` the model, its device must be there."""
    problems, flow_steps = Problems(), 1 if arguments.flow_steps is None else arguments.flow_steps
    problems.add(*wrong_choices(vars(arguments), flag_name))
    if not 1 <= flow_steps <= MAX_FLOW_STEPS:
        problems.add(f"--flow-steps must be from 1 to {MAX_FLOW_STEPS}, not {flow_steps}")
    if runs and arguments.device == "cuda":
        from mynah_cluster.runtime.onnx import cuda

        for check in (gpus.detect, cuda.require_provider):
            with problems:
                check()
    problems.raise_all()
    chosen = perf.chosen(arguments.perf_mode or "off", perf_overrides(arguments))
    return ModelOptions(arguments.precision, flow_steps, arguments.device or "cpu", chosen)


def perf_overrides(arguments: Namespace) -> dict[str, bool]:
    return {name: value for name in perf.OPTIONS if (value := getattr(arguments, name)) is not None}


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
