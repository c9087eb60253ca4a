"""The speech that a prompt begins with, and whose voice the model then keeps."""

from typing import Self

import msgspec
import numpy as np
from msgspec import Struct

from mynah_cluster.engines.breeze.settings import MAX_TOKENS
from mynah_cluster.runtime.sampling import Tokens

_ENOUGH_FRAMES = 40  # about three seconds


class Reference(Struct, frozen=True):
    """A cloned clip, or a text's own first segments, as tokens of text and frames of codes."""

    transcript: tuple[int, ...] = ()
    frames: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return msgspec.msgpack.decode(data, type=cls) if data else cls()

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def codes(self) -> Tokens:
        return np.array(self.frames)

    @property
    def is_enough(self) -> bool:
        """Whether it is long enough to hold a voice, so that no further segment is added."""
        return len(self.frames) >= _ENOUGH_FRAMES or len(self.transcript) >= MAX_TOKENS

    def followed_by(self, transcript: list[int], codes: Tokens) -> "Reference":
        frames = map(tuple, codes.tolist())
        return Reference((*self.transcript, *transcript), (*self.frames, *frames))
