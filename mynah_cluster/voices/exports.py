"""Read the header of an uploaded safetensors file, within limits, and none of its tensors."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from mynah_cluster.errors import RequestError, quoted

# A voice of 24 layers has at most 72 tensors, in a header of about 9 KiB.
MAX_HEADER_BYTES = 64 << 10
MAX_TENSORS = 256
_MAX_DIMENSIONS = 8
_MAX_VALUES = 1 << 30
_LENGTH_BYTES = 8

_Count = Annotated[int, Meta(ge=0)]


class TensorInfo(Struct, frozen=True):
    """A tensor's entry in the header."""

    dtype: Annotated[str, Meta(max_length=16)]
    shape: Annotated[tuple[_Count, ...], Meta(max_length=_MAX_DIMENSIONS)]
    data_offsets: tuple[_Count, _Count]


def read_header(export: bytes) -> dict[str, TensorInfo]:
    """Return the tensors that a file declares, by name. Raises RequestError for a bad header."""
    size = int.from_bytes(export[:_LENGTH_BYTES], "little")
    if size > MAX_HEADER_BYTES:
        raise _invalid(f"is not a voice: its header has {size} bytes, over {MAX_HEADER_BYTES}")
    end = _LENGTH_BYTES + size
    try:
        entries = msgspec.json.decode(export[_LENGTH_BYTES:end], type=dict[str, Raw])
        entries.pop("__metadata__", None)
        if len(entries) > MAX_TENSORS:
            raise _invalid(f"is not a voice: it has {len(entries)} tensors, over {MAX_TENSORS}")
        tensors = {name: msgspec.json.decode(raw, type=TensorInfo) for name, raw in entries.items()}
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _invalid(f"has a truncated or damaged header ({error})") from None
    for name, tensor in tensors.items():
        # A tensor with a zero in its shape takes no bytes, whatever its other dimensions are.
        if math.prod(filter(None, tensor.shape)) > _MAX_VALUES:
            raise _invalid(f"is not a voice: {quoted(name)} has the shape {quoted(tensor.shape)}")
        if end + tensor.data_offsets[1] > len(export):
            raise _invalid(f"is truncated: it ends before {quoted(name)} does")
    return tensors


def _invalid(problem: str) -> RequestError:
    return RequestError(f"the file {problem}", param="file", code="invalid_voice_file")
