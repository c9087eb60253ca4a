"""Each engine's GPU form, with the options that make its step one launch."""

from dataclasses import dataclass

import pytest

from mynah_cluster.engines.seam import Segment
from tests.support.speech import load, prefilled

TEXTS = "No.", "Go on, try it.", "Well, it is six.", "Hello there!", "Yes."
SEGMENTS = [Segment(text, 0, seed=n) for n, text in enumerate(TEXTS)]


@dataclass(frozen=True)
class Form:
    """A model's fixture, and its options."""

    fixture: str
    perf: tuple[str, ...] = ()

    def __str__(self):
        return "-".join([self.fixture.partition("_")[0], *self.perf])

    def load(self, request, device="cpu", slots=5, more=()):
        path = request.getfixturevalue(self.fixture)
        return load(path, "f16", slots=slots, device=device, perf=(*self.perf, *more))


ONE_LAUNCH = [
    Form("pocket_folder"),
    Form("pocket_folder", ("int8_kv",)),
    Form("pocket_folder", ("contiguous_kv",)),
    Form("pocket_folder", ("contiguous_kv", "int8_kv")),
    Form("slim_pocket"),
    Form("magpie_folder", ("fused_depth",)),
    Form("breeze_folder", ("fused_depth",)),
    Form("piper_graph"),
    Form("kokoro_folder"),
]
STEPWISE = [Form("magpie_folder"), Form("breeze_folder")]
each_in_one_launch = pytest.mark.parametrize("form", ONE_LAUNCH, ids=str)
every_form = pytest.mark.parametrize("form", ONE_LAUNCH + STEPWISE, ids=str)


def alike_rows(engine, count):
    """Open rows of one text and seed. They are equally long, so any engine batches them."""
    return [prefilled(engine, SEGMENTS[0]) for _ in range(count)]


def run_schedule(engine, segments, rng, most_steps=6):
    """Return each segment's outputs, from steps of rows that join, pause and leave at random."""
    waiting, rows, heard = list(enumerate(segments)), {}, [[] for _ in segments]
    while waiting or rows:
        while (
            waiting and len(rows) < min(4, engine.widest_batch) and (not rows or rng.random() < 0.7)
        ):
            number, segment = waiting.pop(0)
            rows[number] = prefilled(engine, segment)
        batch = rng.sample(list(rows), rng.randint((len(rows) + 1) // 2, len(rows)))
        for number, output in zip(batch, engine.step([rows[n] for n in batch]), strict=True):
            heard[number].append(output)
            if output.finished or len(heard[number]) == most_steps:
                engine.close(rows.pop(number))
    return heard
