"""Small voice uploads that would take a careless reader much memory or time. All are refused."""

import json
import math
import struct
import zlib
from functools import cache

from tests.support import sounds

_BYTES = {"F32": 4, "F16": 2, "BF16": 2, "I64": 8, "I32": 4, "F64": 8, "BOOL": 1, "U8": 1}


def hostile_uploads():
    """Return each upload's bytes by name. A cluster answers each with a 400."""
    return hostile_exports() | hostile_recordings()


def with_header(header, body=b""):
    """Frame any JSON value, or its bytes, as a safetensors file."""
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + body


def export(tensors):
    """Write a well-formed file from (dtype, shape, one value's bytes) by name."""
    header, parts, end = {}, [], 0
    for name, (dtype, shape, value) in tensors.items():
        parts.append((value or bytes(_BYTES[dtype])) * math.prod(shape))
        start, end = end, end + len(parts[-1])
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    return with_header(header, b"".join(parts))


def voice(layers=2, shape=(2, 1, 4, 2, 64), dtype="F32", value=b"", offset=None):
    """Write an exported voice. The default shape is that of the small stand-in's voices."""
    tensors = {}
    for layer in range(layers):
        prefix = f"transformer.layers.{layer}.self_attn"
        tensors[f"{prefix}/cache"] = dtype, shape, value
        tensors[f"{prefix}/offset"] = offset or ("I64", [1], struct.pack("<q", 4))
    return export(tensors)


@cache
def hostile_exports():
    name = "transformer.layers.0.self_attn/cache"

    def declared(shape, offsets=(0, 0)):
        return {"dtype": "F32", "shape": shape, "data_offsets": offsets}

    return {
        "10,000 empty layers": voice(10_000, (2, 1, 0, 0, 0)),
        "300 empty tensors": voice(150, (2, 1, 0, 0, 0), offset=("I64", [0], b"")),
        "a million metadata keys": with_header({"__metadata__": dict.fromkeys(range(10**6), "")}),
        "a million dimensions": with_header({name: declared([0] * 10**6)}),
        "100 dimensions": voice(shape=[1] * 100),
        "a header nested 20,000 deep": with_header(b'{"a":{"b":' + b"[" * 20_000),
        "a name of 20,000 characters": export({"n" * 20_000: ("F64", [1], b"")}),
        "a header longer than the file": struct.pack("<Q", 9000) + b"{}",
        "a terabyte that is not there": with_header({name: declared([2**38], (0, 2**40))}),
        "tensors that overlap": with_header(
            {str(n): declared([2**16], (0, 2**18)) for n in range(200)}, bytes(2**18)
        ),
        "an empty tensor of 2**62 positions": voice(shape=(2, 1, 2**62, 0, 64)),
        "an empty tensor of 2**40 heads": voice(shape=(2, 1, 0, 2**40, 64)),
        "an offset of 2**63 dimensions": voice(offset=("I64", [0, 2**63], b"")),
        "an offset that is negative": voice(offset=("I64", [1], struct.pack("<q", -1))),
        "an offset past the end": voice(offset=("I64", [1], struct.pack("<q", 2**62))),
        "an offset that is NaN": voice(offset=("F32", [1], struct.pack("<f", math.nan))),
        "4,000 positions": voice(
            shape=(2, 1, 4000, 2, 64), dtype="F16", offset=("I32", [1], struct.pack("<i", 4000))
        ),
        "values that are NaN": voice(value=struct.pack("<f", math.nan)),
        "values near the largest float": voice(value=struct.pack("<f", 3e38)),
        "values that are booleans": voice(dtype="BOOL"),
    }


@cache
def hostile_recordings():
    return {
        "an m4a that indexes 80 million packets": _m4a_of_many_packets(80_000_000),
        "an m4a whose index unpacks to 600 MB": _m4a_with_a_packed_index(600_000_000),
        "a wav whose title unpacks to 600 MB": _wav_with_a_packed_title(600_000_000),
        "a flac with 400,000 tags": _flac_with_tags(400_000),
        "an hour of silence": sounds.save(sounds.silence(2), "aac") * 1800,
        "a wav at 2 GHz": _patched(_silent("wav"), 24, "<I", 2_000_000_000),
        "a wav with 65,535 channels": _patched(_silent("wav"), 22, "<H", 65_535),
    }


def _silent(kind):
    return sounds.save(sounds.silence(0.5), kind)


def _patched(data, at, layout, *values):
    return data[:at] + struct.pack(layout, *values) + data[at + struct.calcsize(layout) :]


def _packed(start, size):
    """Compress `start` and then about `size` letters, by repeating one compressed block."""
    packer, block = zlib.compressobj(9), b"a" * 10**6
    first = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    repeated = packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + repeated * (size // len(block)) + packer.flush()


def _box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


def _m4a_of_many_packets(count):
    movie = _silent("m4a")
    movie = _patched(movie, movie.index(b"stts") + 12, ">II", count, 2)
    movie = _patched(movie, movie.index(b"stsc") + 16, ">I", count)
    return _patched(movie, movie.index(b"stsz") + 8, ">II", 1, count)


def _m4a_with_a_packed_index(size):
    packed = _box(b"dcom", b"zlib") + _box(b"cmvd", struct.pack(">I", size) + _packed(b"", size))
    return _box(b"ftyp", b"M4A \0\0\0\0") + _box(b"moov", _box(b"cmov", packed))


def _wav_with_a_packed_title(size):
    packed = struct.pack(">I", size) + _packed(b"\0", size)
    frame = struct.pack(">4sIH", b"TIT2", len(packed), 0x0009) + packed  # compressed, with a length
    tag = b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame
    return _silent("wav") + struct.pack("<4sI", b"id3 ", len(tag)) + tag


def _flac_with_tags(count):
    tags = struct.pack("<II", 0, count) + b"".join(b"\7\0\0\0%05X=a" % n for n in range(count))
    flac, after_stream_info = _silent("flac"), 42
    block = b"\4" + len(tags).to_bytes(3) + tags
    return flac[:after_stream_info] + block + flac[after_stream_info:]
