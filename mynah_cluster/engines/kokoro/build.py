"""Write the cached encoder and decoder from the published graph."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnx import ModelProto

from mynah_cluster.catalog import Precision
from mynah_cluster.engines.kokoro import model, surgery
from mynah_cluster.engines.kokoro.settings import DECODER, SYMBOLS
from mynah_cluster.errors import ModelError
from mynah_cluster.runtime import backend
from mynah_cluster.runtime.onnx import subgraphs

log = logging.getLogger(__name__)


def write_encoder(path: Path, folder: Path, is_for_a_cpu: bool = True) -> None:
    with _published(path) as published:
        for name, stage in surgery.encoder_stages(published):
            if is_for_a_cpu:
                subgraphs.compile_part(stage, folder / f"{name}.onnx")
            elif name != "spectrum":
                (folder / f"{name}.onnx").write_bytes(stage.SerializeToString())
        (folder / SYMBOLS).write_text(str(surgery.symbol_count(published)))


def write_decoder(path: Path, precision: Precision, folder: Path) -> None:
    log.info("compiling Kokoro's decoder; this happens once")
    with _published(path) as published:
        graph = model.decoder(surgery.Weights.of(published))
        backend.compiler(precision).compile_graph(graph, folder / DECODER)


@contextmanager
def _published(path: Path) -> Iterator[ModelProto]:
    """Load the published graph, and turn a missing or misshapen part into a ModelError."""
    published = subgraphs.read(path)
    try:
        yield published
    except (KeyError, ValueError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ModelError(
            f"{path} is not the f32 onnx/model.onnx of onnx-community/Kokoro-82M-v1.0-ONNX: {why}"
        ) from None
