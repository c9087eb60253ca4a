"""A whole step of a `FrameModel` as one launch: its parts' graphs, joined on the device."""

from typing import cast

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.cuda import device
from mynah_cluster.runtime.cuda.depth import DeviceDepth, feed_of, sizes_of
from mynah_cluster.runtime.cuda.graphs import Assembly
from mynah_cluster.runtime.cuda.launch import Launch
from mynah_cluster.runtime.cuda.stepper import DeviceStepper
from mynah_cluster.runtime.cuda.tensors import Array
from mynah_cluster.runtime.frames import Batch, FrameModel, Frames
from mynah_cluster.runtime.onnx.builder import Value
from mynah_cluster.runtime.onnx.depth import GraphSampler


class DeviceFrames:
    """A `FrameLoop` with the same operators, at the same widths, as `HostFrames` runs."""

    def __init__(self, model: FrameModel) -> None:
        self._context, self._model = device.current(), model
        self._backbone, self._head, self._codec = (
            cast(DeviceStepper, each) for each in (model.backbone, model.head, model.codec)
        )
        self._depth = cast(DeviceDepth, model.depth)
        self._graph = Assembly("frame")
        self._build()
        self.launch = Launch(self._context, "frame", self._graph.part(), self._depth.launch.sizes)
        # Only the backbone still runs by itself, to prefill.
        self._context.skip(self._head.launch, self._depth.launch, self._codec.launch)

    def step(self, batch: Batch) -> Frames:
        guidance, requests = batch.guidance, len(batch.codec_slots)
        feed = {"owners": guidance.owners} | vars(guidance) | feed_of(batch.draws, "depth.")
        located = self._backbone.advance(np.asarray(batch.backbone_slots))
        feed |= _named("backbone", located | dict(batch.inputs))
        feed |= _named("codec", self._codec.advance(np.asarray(batch.codec_slots)))
        if first := batch.first:
            feed |= feed_of(first.draws) | {"is_repeat": first.is_repeat, "penalty": first.penalty}
        results = self.launch.run(sizes_of(guidance), feed)
        outputs = {
            name: results[name][: guidance.rows] for name in self._backbone.signature.outputs
        }
        return Frames(outputs, *(results[name][:requests] for name in ("logits", "codes", "audio")))

    def _build(self) -> None:
        graph, model = self._graph, self._model
        guidance = {
            "owners": graph.input("owners", ["body_rows"], np.int64),
            "pairs": graph.input("pairs", ["rows", 2], np.int64),
            "scale": graph.input("scale", ["rows", 1]),
        }
        outputs = graph.include(self._backbone.launch.part, "backbone", {"rows": "body_rows"})
        hidden, shapes = outputs["hidden"], self._backbone.signature.outputs
        pair = hidden.take(guidance["pairs"]).reshape(0, -1)
        head = self._head.launch.part
        logits = graph.include(head, "head", {}, pair=pair, scale=guidance["scale"])["logits"]
        vocabulary = self._head.signature.outputs["logits"].channels

        firsts = []
        if model.first_embeddings is not None:
            firsts = [self._first_code(logits, vocabulary)]
            by_row = firsts[0].reshape(-1).take(guidance["owners"])
            embedded = self._looked_up("first_embeddings", model.first_embeddings[None], by_row)
            hidden = hidden.op("Concat", embedded, axis=1).reshape(-1, shapes["hidden"].channels)
        later = graph.include(self._depth.launch.part, "depth", {}, hidden=hidden, **guidance)
        (codes,) = graph.node("Concat", [*firsts, later["codes"]], axis=1)

        signature = self._codec.signature
        vectors = self._looked_up("codebooks", model.codebooks, codes)
        latent = vectors.reshape(-1, signature.inputs["latent"].channels)
        audio = graph.include(self._codec.launch.part, "codec", {}, latent=latent)["audio"]
        samples = (signature.frames or 1) * signature.outputs["audio"].rate

        for name, value in outputs.items():
            graph.output(f"{name}.result", value, ["body_rows", shapes[name].channels])
        graph.output("logits.result", logits, ["rows", vocabulary])
        graph.output("codes.result", codes, ["rows", len(model.codebooks)])
        graph.output("audio.result", audio.reshape(-1, samples), ["rows", samples])

    def _first_code(self, logits: Value, vocabulary: int) -> Value:
        """Do as `sampling.penalised` and `Draws.sample` do."""
        graph = self._graph
        penalty = graph.input("penalty", ["rows", 1])
        lowered = (logits / penalty).where(logits.op("Greater", 0.0, dtype=bool), logits * penalty)
        penalised = lowered.where(graph.input("is_repeat", ["rows", vocabulary], bool), logits)
        return GraphSampler(graph, 1, vocabulary, has_fixed_shapes=True).sample(penalised, 0)

    def _looked_up(self, name: str, tables: Floats, codes: Value) -> Value:
        """Read each column of codes in its own table. A code past the end reads the last entry."""
        count, entries, size = tables.shape
        table = self._graph.resident(name, self._context.table(tables.reshape(-1, size)))
        return table.take(codes.op("Min", np.array(entries - 1)) + np.arange(count) * entries)


def _named(part: str, feed: dict[str, Array]) -> dict[str, Array]:
    return {f"{part}.{name}": values for name, values in feed.items()}
