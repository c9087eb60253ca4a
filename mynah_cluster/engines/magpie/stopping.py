"""The stop rule: a segment ends at the first frame where either head gives a stop token."""

import numpy as np

from mynah_cluster.engines.magpie.settings import SPECIAL_TOKENS, STEP_FRAMES, STOP
from mynah_cluster.engines.seam import Floats
from mynah_cluster.runtime.sampling import Tokens


def banned(may_stop: list[bool], vocabulary: int) -> Floats:
    """Return a logit mask that bans all special tokens, except the stop where it is allowed."""
    penalties = np.zeros((len(may_stop), vocabulary), np.float32)
    penalties[:, -SPECIAL_TOKENS:] = -np.inf
    penalties[may_stop, STOP] = 0
    return penalties


def frames_before_stop(sampled: Tokens, likeliest: Tokens, vocabulary: int) -> list[int]:
    """Count each row's frames before the first with a stop, from codes shaped [rows, codes]."""
    is_stop = (sampled == vocabulary + STOP) | (likeliest == vocabulary + STOP)
    frames = is_stop.reshape(len(sampled), STEP_FRAMES, -1).any(axis=2)
    return [row.index(True) if any(row) else STEP_FRAMES for row in frames.tolist()]
