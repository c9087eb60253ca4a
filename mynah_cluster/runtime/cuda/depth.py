"""A whole depth loop as one graph on a device, with the stepwise loop's operators and widths."""

from pathlib import Path

import numpy as np

from mynah_cluster.runtime.arrays import Floats
from mynah_cluster.runtime.cuda import device
from mynah_cluster.runtime.cuda.attention import PagedAttention
from mynah_cluster.runtime.cuda.graphs import GraphSpec, Part, Sizes, counting
from mynah_cluster.runtime.cuda.launch import Launch, powers_of_two, width_for
from mynah_cluster.runtime.cuda.pages import pages_for
from mynah_cluster.runtime.cuda.tensors import Array
from mynah_cluster.runtime.depth import DepthModel, DepthTables, Guidance
from mynah_cluster.runtime.graph import Attention
from mynah_cluster.runtime.onnx import depth
from mynah_cluster.runtime.onnx.builder import Graph
from mynah_cluster.runtime.onnx.token_lowering import TokenLowering
from mynah_cluster.runtime.sampling import Draws, Tokens
from mynah_cluster.runtime.stepper import StepSignature, heads_of


def unroll(graph: Graph, model: DepthModel) -> None:
    """Add the loop to a graph. Each row of the body has the next few pages of the cache."""
    heads = heads_of(model.body, Attention)
    assert heads
    rows, columns = counting(graph, "body_rows").reshape(-1, 1), pages_for(heads.positions)
    pages = rows * np.array(columns, np.int32) + np.arange(columns, dtype=np.int32)
    zeros = rows * np.array(0, np.int32)

    def lowering(length: int, steps: int) -> TokenLowering:
        positions = (zeros + np.arange(length - steps, length, dtype=np.int32)).reshape(-1)
        by_token = pages.op("Concat", *[pages] * (steps - 1), axis=1) if steps > 1 else pages
        tokens = f"body_rows*{steps}"
        attend = PagedAttention(heads, tokens, positions, by_token.reshape(-1, columns))
        return TokenLowering(attend=attend, is_half=True)

    graph.input("owners", ["body_rows"], np.int64)
    sampler = depth.GraphSampler(graph, model.codes, model.vocabulary, has_fixed_shapes=True)
    codes = depth.unroll(graph, model, sampler, lowering)
    graph.output("codes.result", codes, ["rows", model.codes])


def sizes_of(guidance: Guidance) -> Sizes:
    return {"rows": width_for(len(guidance.pairs)), "body_rows": width_for(guidance.rows)}


def feed_of(draws: Draws, prefix: str = "") -> dict[str, Array]:
    fields = vars(draws) | {"top_p": np.broadcast_to(draws.top_p, draws.top_k.shape)}
    return {prefix + name: values for name, values in fields.items()}


class DeviceDepth:
    """A `DepthLoop` that runs the graph which `unroll` builds."""

    def __init__(
        self, stem: Path, stepwise: Path, tables: DepthTables, rows: int, threads: int
    ) -> None:
        context, spec = device.current(), GraphSpec(stem.with_suffix(".onnx"))
        cache = StepSignature.read(stepwise).cache
        assert cache
        self._tables, widths = tables, powers_of_two(rows)
        pages = 2 * widths[-1] * pages_for(cache.positions)
        resident = context.weights_of(spec) | {
            name: context.state((pages, *page.shape), page.dtype)
            for name, page in spec.inputs.items()
            if name.startswith(("keys.", "values."))
        }
        embeddings = tables.embeddings.reshape(-1, tables.embeddings.shape[-1])
        resident["embeddings"] = context.table(embeddings)
        resident["positions"] = context.table(tables.positions)
        sizes = [{"rows": n, "body_rows": n * each} for n in widths for each in (1, 2)]
        self.launch = Launch(context, stem.name, Part(spec.model, resident), sizes)

    def sample(self, hidden: Floats, draws: Draws, guidance: Guidance | None = None) -> Tokens:
        guidance = guidance or self._tables.all_guided(len(hidden))
        feed = feed_of(draws) | vars(guidance)
        feed.update(hidden=hidden, owners=guidance.owners)
        return self.launch.run(sizes_of(guidance), feed)["codes"][: len(guidance.pairs)]


load = DeviceDepth
