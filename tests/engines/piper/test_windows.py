import random
from itertools import pairwise

from mynah_cluster.engines.piper.settings import Stage
from mynah_cluster.engines.piper.windows import piece_ends, plan


def stages(*contexts):
    return [Stage("", "", 1, context, macs=8_000_000) for context in contexts]


def test_the_first_audio_takes_one_short_window_of_each_stage_and_later_ones_grow():
    windows = list(plan(stages(32, 10, 1), 500))
    assert [(window.stage, window.end) for window in windows[:3]] == [(0, 27), (1, 17), (2, 16)]
    sizes = [window.end - window.start for window in windows if window.stage == 2]
    assert sizes[:4] == [16, 32, 40, 40]


def test_windows_tile_every_stage_and_read_only_what_is_ready():
    rng = random.Random(0)
    for _ in range(300):
        chain = stages(*rng.choices([0, 1, 12, 40, None], k=rng.randint(1, 4)))
        frames, done = rng.randint(1, 900), [0] * len(chain)
        for window in plan(chain, frames):
            context = chain[window.stage].context
            context = frames if context is None else context
            assert window.start == done[window.stage] < window.end
            assert window.left == max(0, window.start - context)
            assert window.right == min(frames, window.end + context)
            assert window.stage == 0 or window.right <= done[window.stage - 1]
            done[window.stage] = window.end
        assert done == [frames] * len(chain)


def test_pieces_start_short_beyond_the_lag_and_grow_to_what_a_step_affords():
    ends = list(piece_ends(stages(32, 10, 1), 600, lag=43))
    assert (ends[0], ends[-1]) == (43 + 16, 600)
    assert [b - a for a, b in pairwise(ends)] == [24, 36, 54, 81, 104, 104, 104, 34]
    assert list(piece_ends(stages(1), 59, lag=43)) == [59]
