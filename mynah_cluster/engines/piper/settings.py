"""The file names and settings of a converted Piper voice."""

from typing import Any

from msgspec import Struct

ENCODER = "encoder.onnx"
DECODER = "decoder"
LAYOUT = "layout.json"
NOT_COVERED = "not-covered.txt"  # why a voice has no decoder on our kernels
DURATION_NOISE = "duration_noise"
PRIOR_NOISE = "prior_noise"


class Stage(Struct, frozen=True):
    """A part of the graph after the encoder that can run on a window of frames."""

    file: str
    signal: str  # the input that carries the previous stage's output, or the prior's noise
    rate: int  # positions of that input per frame
    context: int | None  # frames needed on each side of a window; None if it needs them all
    macs: int  # multiply-adds per frame


class Layout(Struct, frozen=True):
    """How a voice's graph was cut into an encoder and stages."""

    prior: str  # the encoder's output that has the shape of the prior's noise
    stages: list[Stage]
    symbols: int | None  # the sizes of the two embedding tables, where the graph shows them
    speakers: int | None
    durations: str | None  # the encoder's output with the frames of each phoneme id, if it has one
    frame_samples: int


class Scales(Struct, frozen=True):
    """The fields and defaults of "inference" in a voice's .json."""

    noise_scale: float = 0.667
    length_scale: float = 1.0
    noise_w: float = 0.8


class Settings(Struct, frozen=True):
    """The converted voice's files and options, passed in `PreparedModel.settings`."""

    graphs: str
    layout: Layout
    scales: Scales
    config: dict[str, Any]  # the voice's whole .json, for the phonemiser
    kernels: str | None = None  # the folder of its decoder compiled from layers, if it has one
