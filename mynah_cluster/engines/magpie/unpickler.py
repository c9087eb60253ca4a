"""Read the pickle of a torch checkpoint as data: tensors, containers and plain values.

`pickle.Unpickler` can be told which globals to refuse, but would still let a file set attributes
on those that it allows. Here the opcodes are interpreted, so a file can import and call nothing.
"""

import math
import pickletools
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from mynah_cluster.errors import first_line, quoted

_STORAGE_TYPES: dict[str, np.dtype[Any]] = {
    "torch.DoubleStorage": np.dtype("<f8"),
    "torch.FloatStorage": np.dtype("<f4"),
    "torch.HalfStorage": np.dtype("<f2"),
    "torch.BFloat16Storage": np.dtype(ml_dtypes.bfloat16),
    "torch.LongStorage": np.dtype("<i8"),
    "torch.IntStorage": np.dtype("<i4"),
    "torch.ShortStorage": np.dtype("<i2"),
    "torch.CharStorage": np.dtype("i1"),
    "torch.ByteStorage": np.dtype("u1"),
    "torch.BoolStorage": np.dtype("?"),
}
_DICT = "collections.OrderedDict"
_TENSOR = "torch._utils._rebuild_tensor_v2"
_PARAMETER = "torch._utils._rebuild_parameter"
_MAX_AXES = 16
_MAX_VALUES = 2**30  # a stride of 0 lets a few bytes stand for a tensor of any size


class PickleError(ValueError):
    """A pickle that is damaged or not allowed. The message completes "the pickle ..."."""


@dataclass(frozen=True)
class Storage:
    """A torch storage: a flat array in the checkpoint's zip."""

    key: str
    dtype: np.dtype[Any]
    length: int


@dataclass(frozen=True)
class View:
    """A tensor, known to lie within its storage. The offset and strides count values."""

    storage: Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class _Global:
    """The name of an allowed global, which is never imported."""

    name: str


def unpickle(data: bytes) -> object:
    machine = _Machine()
    try:
        for opcode, argument, _ in pickletools.genops(data):
            machine.do(opcode.name, argument)
        return machine.stack.pop()
    except PickleError:
        raise
    except (ValueError, LookupError, OverflowError) as error:
        raise PickleError(f"is truncated or damaged ({first_line(error)[:80]})") from None


class _Machine:
    """An interpreter for the pickle opcodes that plain checkpoints use."""

    def __init__(self) -> None:
        self.stack: list[object] = []
        self._marks: list[int] = []
        self._memo: dict[int, object] = {}

    def do(self, opcode: str, argument: Any) -> None:
        push, pop = self.stack.append, self.stack.pop
        match opcode:
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                self._marks.append(len(self.stack))
            case "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self.stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = self.stack[-1]
            case "BINGET" | "LONG_BINGET":
                push(self._memo[argument])
            case "NONE" | "BININT" | "BININT1" | "BININT2" | "LONG1" | "BINFLOAT":
                push(argument)
            case "BINUNICODE" | "SHORT_BINUNICODE":
                push(argument)
            case "NEWTRUE" | "NEWFALSE":
                push(opcode == "NEWTRUE")
            case "EMPTY_LIST":
                push([])
            case "EMPTY_DICT":
                push({})
            case "EMPTY_TUPLE":
                push(())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                push(tuple(self._last(int(opcode[-1]))))
            case "TUPLE":
                push(tuple(self._marked()))
            case "APPEND" | "APPENDS":
                items = self._last(1) if opcode == "APPEND" else self._marked()
                _append(self.stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = self._last(2) if opcode == "SETITEM" else self._marked()
                _set(self.stack[-1], items)
            case "GLOBAL":
                push(_global(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                push(_global(*self._last(2)))
            case "BINPERSID":
                push(_storage(pop()))
            case "REDUCE":
                push(_built(*self._last(2)))
            case "BUILD":
                pop()  # a state dict's `_metadata`, which only torch's modules read
            case _:
                raise PickleError(f"uses the opcode {opcode}, which no plain checkpoint needs")

    def _last(self, count: int) -> list[object]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[object]:
        return self._last(len(self.stack) - self._marks.pop())


def _append(target: object, items: list[object]) -> None:
    if not isinstance(target, list):
        raise ValueError("an item outside a list")
    target.extend(items)


def _set(target: object, items: list[object]) -> None:
    keys, values = items[::2], items[1::2]
    if not isinstance(target, dict) or not all(isinstance(key, str | int) for key in keys):
        raise ValueError("a key that is no name, or outside a dict")
    target.update(zip(keys, values, strict=True))


def _global(module: object, attribute: object) -> _Global:
    if not (isinstance(module, str) and isinstance(attribute, str)):
        raise ValueError("a global with no name")
    if (name := f"{module}.{attribute}") not in (_DICT, _TENSOR, _PARAMETER, *_STORAGE_TYPES):
        raise PickleError(f"names {quoted(name)}, and only tensors and containers are read")
    return _Global(name)


def _storage(identity: object) -> Storage:
    match identity:
        case ("storage", _Global(kind), str(key), str(), int(length)):
            if kind in _STORAGE_TYPES and length >= 0:
                return Storage(key, _STORAGE_TYPES[kind], length)
    raise ValueError("a storage that is not torch's")


def _built(function: object, arguments: object) -> object:
    name = function.name if isinstance(function, _Global) else None
    match arguments:
        case () if name == _DICT:
            return {}
        case (View() as view, bool(), dict()) if name == _PARAMETER:
            return view
        case (Storage() as storage, int(offset), tuple(shape), tuple(strides), bool(), dict()):
            if name == _TENSOR:
                return _view(storage, offset, shape, strides)
    raise ValueError("a call that builds neither a tensor nor a dict")


def _view(storage: Storage, offset: int, shape: tuple[Any, ...], strides: tuple[Any, ...]) -> View:
    numbers = (offset, *shape, *strides)
    is_valid = all(type(each) is int and 0 <= each <= _MAX_VALUES for each in numbers)
    if not (is_valid and len(shape) == len(strides) <= _MAX_AXES):
        raise ValueError("a tensor with an impossible shape")
    if math.prod(filter(None, shape)) > _MAX_VALUES:
        raise ValueError("a tensor that is too large")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if all(shape) and last >= storage.length:
        raise ValueError("a tensor that reaches beyond its storage")
    return View(storage, offset, shape, strides)
