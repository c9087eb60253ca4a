"""Estimate the host memory that Breeze needs, from its config alone."""

from mynah_cluster.catalog import Device, Precision
from mynah_cluster.engines.breeze.config import Config
from mynah_cluster.engines.seam import HostMemory
from mynah_cluster.runtime import backend

_CODEC_WEIGHTS = 115_000_000  # of the released decoder
_WORKER_BYTES = 500 << 20  # Python, the tokenizer and the activations
_REFERENCE_POSITIONS = 450  # of 30 s
_SLOT_POSITIONS = 2 * _REFERENCE_POSITIONS  # with two rows of 15 s


def needed(config: Config, precision: Precision, device: Device = "cpu") -> HostMemory:
    """Of the text's table only a few rows are ever read, so it does not count."""
    size = backend.compiler(precision).bytes_per_weight()
    backbone, codes = config.backbone, config.codebooks * config.vocabulary
    in_layers = sum(each.weights for each in (config.text_encoder, backbone, config.depth))
    shared = in_layers * (1 if precision == "int8" else size) + 4 * codes * backbone.width
    shared += size * (codes * config.depth.width + _CODEC_WEIGHTS)
    position = size * backbone.layers * 2 * backbone.kv_heads * backbone.head_size
    if device == "cuda":  # the host keeps the table of codes, and a copy of each reference
        return HostMemory(
            4 * codes * backbone.width, _WORKER_BYTES, _REFERENCE_POSITIONS * position
        )
    return HostMemory(shared, _WORKER_BYTES, _SLOT_POSITIONS * position)
