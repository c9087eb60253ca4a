"""What the ONNX compiler tells a worker about a program."""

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
    """A whole program."""

    signature: Signature
    stages: list[Stage]
    outputs: dict[str, Output]
    context: int  # the frames before a feed that its outputs depend on
    bytes_a_frame: int  # that are held between two stages, at most
