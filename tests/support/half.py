"""How near the half-precision graphs stay to f32, and how far from overflow."""

import numpy as np
import onnx

from mynah_cluster.engines.seam import Segment
from mynah_cluster.runtime.onnx import sessions
from tests.support.cuda_kernels import element_types
from tests.support.parity import SENTENCE
from tests.support.speech import load, run_segment, samples, snr

SEGMENT = Segment(SENTENCE, 0, seed=3)


def teacher_forced(exact, engine, segment=SEGMENT):
    """Return the worst frame's SNR, when every step starts from the f32 engine's last latent."""
    latents, sample = [], exact.sample
    exact.sample = lambda *inputs: latents.append(result := sample(*inputs)) or result
    try:
        frames = run_segment(exact, segment).reshape(len(latents), -1)
    finally:
        del exact.sample
    assert len(frames) > 16  # so that the codec's window has begun to slide
    row, state = engine.open(segment), engine.residence.states["latent"].memory.allocated
    worst = {"latent": np.inf, "audio": np.inf}
    for (latent, *_), frame in zip(latents, frames, strict=True):
        (output,) = engine.step([row])
        assert output.failure is None
        worst["latent"] = min(worst["latent"], snr(state.numpy()[0], latent))
        worst["audio"] = min(worst["audio"], snr(samples(output), frame.clip(-1, 1)))
        state.update_inplace(latent[None])
    engine.close(row)
    return worst


def half_peaks(folder, segment, monkeypatch):
    """Return the peak of every f16 tensor in every step.

    Each is made an output, since the CPU provider would otherwise keep many in f32.
    """
    peaks = []

    class Watched(sessions.Session):
        """A session that records the peak of each f16 tensor."""

        def __init__(self, graph, *more):
            if not isinstance(graph, bytes):  # cloning's graphs, which have no f16 tensor
                super().__init__(graph, *more)
                return
            model = onnx.load_from_string(graph)
            # Attention leaves its padding unwritten, and its values are watched a node later.
            nodes = [
                n for n in model.graph.node if n.op_type not in ("GroupQueryAttention", "Reshape")
            ]
            results = {name for node in nodes for name in node.output}
            results -= {each.name for each in model.graph.output}
            self.watched = [n for n, t in element_types(model).items() if t == "float16"]
            self.watched = [name for name in self.watched if name in results]
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.watched)
            super().__init__(model.SerializeToString(), *more)

        def run_with_iobinding(self, binding, *more):
            for name in self.watched:
                binding.bind_output(name)
            super().run_with_iobinding(binding, *more)
            outputs = binding.get_outputs()[::-1][: len(self.watched)]
            peaks.extend(np.abs(each.numpy()).max() for each in outputs)

    load(folder, "f16")
    monkeypatch.setattr(sessions, "Session", Watched)
    run_segment(load(folder, "f16", slots=1), segment)
    return peaks
