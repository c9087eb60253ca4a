"""Write a voice's cached ONNX graphs, and compile its decoder for our kernels or for a GPU."""

import logging
import math
from pathlib import Path

import msgspec
import numpy as np

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.piper import model, planar, surgery
from mynah_cluster.engines.piper.decoders import StreamingDecoder, WindowedDecoder
from mynah_cluster.engines.piper.encoder import Encoder
from mynah_cluster.engines.piper.settings import DECODER, LAYOUT, NOT_COVERED, Layout, Scales
from mynah_cluster.engines.seam import Segment
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import importer, subgraphs

_TRIAL_IDS, _MAX_TRIAL_ERROR = 32, 0.05

log = logging.getLogger(__name__)


def write_graphs(name: str, path: Path, folder: Path) -> None:
    log.info("converting piper/%s for streaming; this happens once", name)
    published = subgraphs.read(path)
    try:
        layout, graphs = surgery.cut(published)
        for stage in layout.stages:
            planar.make_planar(graphs[stage.file])
        for file, graph in graphs.items():
            subgraphs.compile_part(graph, folder / file)
    except (ValueError, ModelError) as error:
        raise ModelError(f"{path} is not a Piper voice: {error}") from None
    (folder / LAYOUT).write_bytes(msgspec.json.encode(layout))


def write_kernels(
    path: Path, graphs: Path, layout: Layout, precision: Precision, folder: Path
) -> None:
    log.info("compiling the decoder of %s; this happens once", path.name)
    ids = [number % (layout.symbols or 1) for number in range(_TRIAL_IDS)]
    example, _ = Encoder(graphs, layout, Scales()).encode(ids, Segment("", voice=0, seed=0))
    try:
        graph = model.decoder(layout, surgery.cut(subgraphs.read(path))[1], example)
        backend.compiler(precision).compile_graph(graph, folder / DECODER)
        # Compare with the published graph, in case the importer misread an unusual voice.
        decoders = StreamingDecoder(folder, layout, 1, precision), WindowedDecoder(graphs, layout)
        ours, published = (
            np.concatenate([output.audio for output in each.steps(example)]) for each in decoders
        )
        error = np.linalg.norm(ours - published) if ours.shape == published.shape else math.inf
        if not error <= _MAX_TRIAL_ERROR * np.linalg.norm(published):
            raise importer.NotCoveredError("its graph, whose audio they did not reproduce")
    except importer.NotCoveredError as error:
        (folder / NOT_COVERED).write_text(str(error))
