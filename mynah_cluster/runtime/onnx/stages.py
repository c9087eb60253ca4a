"""The description of a compiled program, which the ONNX compiler writes and workers read."""

from msgspec import Struct

from mynah_cluster.runtime.backend import Shape, Signature


class Stage(Struct, frozen=True):
    """An ONNX graph of some consecutive operators. Its tensors are [1, channels, positions]."""

    file: str
    keeps: list[str]  # the tensors that are still needed after it


class Output(Struct, frozen=True):
    """One of a program's results."""

    tensor: str
    shape: Shape
    lag: int  # in positions


class Stages(Struct, frozen=True):
    """A program's signature, stages and outputs."""

    signature: Signature
    stages: list[Stage]
    outputs: dict[str, Output]
    context: int  # the frames before a feed that its outputs depend on
    bytes_a_frame: int  # the most memory per frame that is live between two stages
