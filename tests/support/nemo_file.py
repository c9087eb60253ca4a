"""Write a .nemo archive without torch: a tar that holds a config, a checkpoint and text files.

The checkpoint is laid out as `torch.save` lays it out, and the reference tier has NeMo restore it.
"""

import io
import pickle
import tarfile
import tempfile
import zipfile

import numpy as np
import yaml

_STORAGES = {"float32": "FloatStorage", "int32": "IntStorage", "int64": "LongStorage"}


def write(path, config, tensors, files=None):
    """Write the archive. `tensors` are arrays by name, and `files` are texts by name."""
    texts = {"model_config.yaml": yaml.safe_dump(config, sort_keys=False), **(files or {})}
    with tarfile.open(path, "w") as tar, tempfile.TemporaryFile() as checkpoint:
        _save(tensors, checkpoint)
        for name, text in texts.items():
            _add(tar, name, io.BytesIO(text.encode()))
        _add(tar, "model_weights.ckpt", checkpoint)


def _add(tar, name, file):
    member = tarfile.TarInfo(f"./{name}")
    member.size = file.seek(0, io.SEEK_END)
    file.seek(0)
    tar.addfile(member, file)


def _save(tensors, file):
    entries = (
        _literal(name) + _tensor(array, key=str(number))
        for number, (name, array) in enumerate(tensors.items())
    )
    state = _ordered_dict() + pickle.MARK + b"".join(entries) + pickle.SETITEMS
    records = {"data.pkl": pickle.PROTO + b"\x02" + state + pickle.STOP, "byteorder": "little"}
    with zipfile.ZipFile(file, "w") as checkpoint:

        def add(name, data):
            # A ZipInfo has no date of today, so that equal weights make equal files.
            checkpoint.writestr(zipfile.ZipInfo(f"model_weights/{name}"), data)

        for name, data in records.items():
            add(name, data)
        for number, array in enumerate(tensors.values()):
            add(f"data/{number}", array.tobytes())
        add("version", "3\n")


def _tensor(array, key):
    kind = _name("torch", _STORAGES[array.dtype.name])
    storage = _tuple(_literal("storage"), kind, *map(_literal, (key, "cpu", array.size)))
    strides = tuple(int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim))
    layout = map(_literal, (0, array.shape, strides, False))
    arguments = _tuple(storage + pickle.BINPERSID, *layout, _ordered_dict())
    return _name("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE


def _ordered_dict():
    return _name("collections", "OrderedDict") + _tuple() + pickle.REDUCE


def _name(module, name):
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _tuple(*items):
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _literal(value):
    """Return the opcodes that push a plain value, without a pickle's opening and ending."""
    return pickle.dumps(value, protocol=2)[2:-1]
