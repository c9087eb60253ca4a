"""Flags that several commands share."""

from argparse import ArgumentParser, Namespace

from mynah_cluster.engines.seam import MAX_FLOW_STEPS, PRECISIONS, ModelOptions
from mynah_cluster.errors import ConfigError, quoted

MODEL_HELP = "a name from `mynah models`, a Pocket folder or a Piper .onnx (pocket/english)"


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--precision", metavar="|".join(PRECISIONS), help="int8 for Pocket; Piper is always f32"
    )
    parser.add_argument(
        "--flow-steps", type=int, default=1, metavar="N", help="Pocket's solver steps a frame (1)"
    )


def model_options(arguments: Namespace) -> ModelOptions:
    problems = []
    if arguments.precision not in (None, *PRECISIONS):
        choices = " or ".join(PRECISIONS)
        problems.append(f"--precision must be {choices}, not {quoted(arguments.precision)}")
    if not 1 <= arguments.flow_steps <= MAX_FLOW_STEPS:
        problems.append(
            f"--flow-steps must be from 1 to {MAX_FLOW_STEPS}, not {arguments.flow_steps}"
        )
    if problems:
        raise ConfigError(*problems)
    return ModelOptions(arguments.precision, arguments.flow_steps)
