"""Run a program of layers on a device, with rows of like lengths in one launch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mynah_cluster.runtime.backend import Arrays, Sliced
from mynah_cluster.runtime.cuda import device
from mynah_cluster.runtime.cuda.graphs import GraphSpec, Part, Sizes
from mynah_cluster.runtime.cuda.launch import Launch, powers_of_two, width_for
from mynah_cluster.runtime.onnx.program import RecomputingProgram

# The lengths that rows are padded to. The last also limits a launch's rows times its frames.
_FRAMES = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)


def sizes_for(slots: int, most_frames: int | None) -> list[Sizes]:
    """List the shapes of batch, in order of their memory."""
    longest = most_frames or _FRAMES[-1]
    lengths = [*(frames for frames in _FRAMES if frames < longest), longest]
    shapes = [(rows, frames) for rows in powers_of_two(slots) for frames in lengths]
    fitting = [(rows, n) for rows, n in shapes if rows == 1 or rows * n <= _FRAMES[-1]]
    return [{"rows": rows, "frames": n} for rows, n in sorted(fitting, key=lambda x: x[0] * x[1])]


def batches(lengths: Sequence[int], sizes: Sequence[Sizes]) -> Iterator[tuple[Sizes, list[int]]]:
    """Group rows, by their numbers, so that none is padded to twice its first row's length."""
    waiting = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    while waiting:
        if not (fitting := [each for each in sizes if each["frames"] >= lengths[waiting[0]]]):
            longest = max(each["frames"] for each in sizes)
            raise ValueError(f"a feed has room for {longest} frames, not {lengths[waiting[0]]}")
        frames = min(each["frames"] for each in fitting)
        most = max(each["rows"] for each in fitting if each["frames"] == frames)
        rows = [n for n in waiting[:most] if 2 * lengths[n] > lengths[waiting[0]]]
        yield {"rows": width_for(len(rows)), "frames": frames}, rows
        waiting = waiting[len(rows) :]


class DeviceProgram(RecomputingProgram):
    """A `Program` that is one graph."""

    def __init__(self, stem: Path, threads: int) -> None:
        super().__init__(stem)
        context, spec = device.current(), GraphSpec(stem.with_suffix(".onnx"))
        sizes = sizes_for(context.slots, self._program.signature.most_frames)
        self.launch = Launch(context, stem.name, Part(spec.model, context.weights_of(spec)), sizes)

    def _compute(self, rows: Sequence[Arrays]) -> Sliced[list[Arrays]]:
        program = self._program
        name, shape = next((name, x) for name, x in program.signature.inputs.items() if x.rate)
        lengths = [(len(row[name]) - shape.extra) // shape.rate for row in rows]
        results: dict[int, Arrays] = {}
        for sizes, chosen in batches(lengths, self.launch.sizes):
            if results:
                yield
            feed = {name: _stacked([rows[n][name] for n in chosen]) for name in rows[0]}
            feed["lengths"] = np.array([[[lengths[n]]] for n in chosen])
            padded = self.launch.run(sizes, feed)
            for place, n in enumerate(chosen):
                results[n] = {
                    name: padded[name][place, : x.shape.rate * lengths[n] + x.shape.extra]
                    for name, x in program.outputs.items()
                }
        return [results[n] for n in range(len(rows))]


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Stack arrays, of which the first is the longest."""
    if len(arrays) == 1:
        return arrays[0][None]
    stacked = np.zeros((len(arrays), *arrays[0].shape), np.float32)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked


load = DeviceProgram
