"""One step of a model that speaks in codes: its backbone, its depth loop and then its codec.

On a GPU with a fused depth loop, all of it is one launch, with one upload and one download.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.backend import Arrays
from mynah_cluster.runtime.depth import DepthLoop, Guidance
from mynah_cluster.runtime.sampling import Draws, Tokens, penalised
from mynah_cluster.runtime.stepper import Slots, Stepper


@dataclass(frozen=True)
class FrameModel:
    """The loaded parts of a step."""

    backbone: Stepper  # gives `hidden`
    head: Stepper  # from `depth.guided` to `logits`
    depth: DepthLoop
    codec: Stepper  # from `latent`, which is the vectors of the codes side by side, to `audio`
    codebooks: Floats  # [codes, entries, size]. A later entry, such as a stop, reads as the last
    # Given if the head's logits are those of the first code, whose embedding then follows `hidden`
    # in the depth loop's prompt. A code with no embedding is a stop.
    first_embeddings: Floats | None = None

    def decode(self, slots: Slots, codes: Tokens) -> Floats:
        """Return the audio of each slot's next codes."""
        count, entries, _ = self.codebooks.shape
        vectors = self.codebooks[np.arange(count), np.minimum(codes, entries - 1)]
        latents = vectors.reshape(-1, self.codec.signature.inputs["latent"].channels)
        return self.codec.run(slots, {"latent": latents})["audio"].reshape(len(slots), -1)


@dataclass(frozen=True)
class FirstDraw:
    """How each request's first code is sampled from the head's logits."""

    draws: Draws
    is_repeat: NDArray[np.bool_]  # [requests, logits]
    penalty: Floats  # [requests, 1]


@dataclass(frozen=True)
class Batch:
    """The inputs of a step. A request has one row of the backbone, or two with guidance."""

    backbone_slots: Slots
    inputs: Arrays
    guidance: Guidance
    codec_slots: Slots
    draws: Draws
    first: FirstDraw | None = None


@dataclass(frozen=True)
class Frames:
    """The results of a step. The audio and the later codes of a request that stops mean nothing."""

    outputs: Arrays  # the backbone's, by row
    logits: Floats
    codes: Tokens
    audio: Floats

    @property
    def are_finite(self) -> NDArray[np.bool_]:
        """Whether each request's logits are numbers. Codes would be sampled from any values."""
        return np.asarray(np.isfinite(self.logits).all(axis=1))


class FrameLoop(Protocol):
    """Runs the steps of a `FrameModel`."""

    def step(self, batch: Batch) -> Frames: ...


def load(model: FrameModel, is_fused_on_a_device: bool) -> FrameLoop:
    if not is_fused_on_a_device:
        return HostFrames(model)
    from mynah_cluster.runtime.cuda.frames import DeviceFrames  # a CPU worker needs none of that

    return DeviceFrames(model)


class HostFrames:
    """A `FrameLoop` that runs each part by itself."""

    def __init__(self, model: FrameModel) -> None:
        self._model = model

    def step(self, batch: Batch) -> Frames:
        model, guidance = self._model, batch.guidance
        outputs = model.backbone.run(batch.backbone_slots, batch.inputs)
        hidden = outputs["hidden"]
        logits = guidance.logits(model.head, hidden)
        if batch.first is None or model.first_embeddings is None:
            codes = model.depth.sample(hidden, batch.draws, guidance)
        else:
            first, known = batch.first, len(model.first_embeddings)
            firsts = first.draws.sample(penalised(logits, first.is_repeat, first.penalty), 0)
            if firsts.min() >= known:
                return Frames(outputs, logits, firsts[:, None], logits[:, :0])
            embedded = model.first_embeddings[np.minimum(firsts, known - 1)[guidance.owners]]
            prompts = np.hstack([hidden, embedded]).reshape(-1, hidden.shape[1])
            codes = np.column_stack([firsts, model.depth.sample(prompts, batch.draws, guidance)])
        return Frames(outputs, logits, codes, model.decode(batch.codec_slots, codes))
