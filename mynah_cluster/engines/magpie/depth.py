"""Run the local transformer, which samples a step's codes one after another.

Both classes take the decoder's hidden states, two rows per request, and give the same codes.
"""

from pathlib import Path

import numpy as np

from mynah_cluster.engines.magpie.settings import STEP_CODES
from mynah_cluster.engines.seam import Floats
from mynah_cluster.engines.tensors import mapped
from mynah_cluster.runtime.onnx.sampling import Draws, Tokens
from mynah_cluster.runtime.onnx.sessions import Session, as_built, open_session
from mynah_cluster.runtime.onnx.slots import SlottedSession


class StepwiseDepth:
    """Calls the graph once for each code, with an in-place KV cache, and samples on the host."""

    def __init__(self, graphs: Path, embeddings: Floats, rows: int, threads: int) -> None:
        self._embeddings = embeddings
        self._positions = mapped(graphs / "depth_positions.npy")
        self._session = SlottedSession(
            open_session(graphs / "depth.onnx", threads),
            slots=2 * rows,
            capacity=STEP_CODES,
            output="logits",
        )

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        x, codes = hidden, []
        for number, embeddings in enumerate(self._embeddings):
            codes.append(draws.sample(self.logits(x, number), number))
            x = embeddings[codes[-1].repeat(2)]
        return np.stack(codes, axis=1)

    def logits(self, x: Floats, number: int) -> Floats:
        """Return the logits of code `number`, from the hidden state or the last code embedded."""
        slots, head_rows = range(len(x)), np.zeros(STEP_CODES, np.int64)
        if number == 0:
            for slot in slots:
                self._session.reset(slot)
        head_rows[number] = len(x) // 2
        feed = {"embedded": x + self._positions[number], "head_rows": head_rows}
        return self._session.run(slots, 1, feed)


class FusedDepth:
    """Calls one graph for all the codes, with the KV cache and the sampler inside it."""

    def __init__(self, graph: Path, embeddings: Floats, threads: int) -> None:
        self._embeddings = embeddings.reshape(-1, embeddings.shape[-1])
        options = as_built(threads)
        options.enable_mem_pattern = False  # it would reserve a second workspace
        self._session = Session(graph, options)

    def sample(self, hidden: Floats, draws: Draws) -> Tokens:
        feed = {"hidden": hidden, "embeddings": self._embeddings, **vars(draws)}
        codes: Tokens = self._session.run(None, feed)[0]
        return codes
