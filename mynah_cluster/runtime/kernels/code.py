"""A thin layer over llvmlite's IR builder, so that a kernel reads as ordinary loops.

Running a kernel's Python writes its code. `for i in code.range(...)` writes a loop whose body
Python runs once, while a plain `for` is unrolled.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

from llvmlite import ir

Type = Any
FLOAT, BYTE, SHORT, INT, LONG = ir.FloatType(), *map(ir.IntType, (8, 16, 32, 64))
HALF, ADDRESS, VOID = ir.HalfType(), ir.PointerType(), ir.VoidType()


def vector_of(element: Type, lanes: int) -> Type:
    return ir.VectorType(element, lanes)


@dataclass(frozen=True, eq=False)
class Value:
    """An integer, a float or a vector of either. Its operators emit instructions."""

    code: Code
    ir: Any

    @property
    def type(self) -> Type:
        return self.ir.type

    @property
    def lanes(self) -> int:
        return int(getattr(self.type, "count", 1))

    @property
    def is_float(self) -> bool:
        return bool(getattr(self.type, "element", self.type) == FLOAT)

    def like(self, other: Number) -> Value:
        """Convert `other` to this value's type, broadcasting it if needed."""
        if isinstance(other, Value):
            return other if other.type == self.type else other.broadcast(self.lanes)
        return self.code.constant(other, self.type)

    def broadcast(self, lanes: int) -> Value:
        one = self
        if not isinstance(self.type, ir.VectorType):
            empty = ir.Constant(vector_of(self.type, 1), None)
            one = Value(self.code, self.code.builder.insert_element(empty, self.ir, INT(0)))
        return one.shuffled([0] * lanes)

    def shuffled(self, lanes: Sequence[int]) -> Value:
        """Select lanes by index. An index beyond the last lane gives zero."""
        mask = ir.Constant(vector_of(INT, len(lanes)), [min(lane, self.lanes) for lane in lanes])
        zeros = ir.Constant(self.type, None)
        return Value(self.code, self.code.builder.shuffle_vector(self.ir, zeros, mask))

    def cast(self, instruction: str, to: Type) -> Value:
        return Value(self.code, getattr(self.code.builder, instruction)(self.ir, to))

    def fma(self, factor: Number, addend: Number) -> Value:
        return self.call("fmuladd", factor, addend)

    def call(self, intrinsic: str, *others: Number) -> Value:
        """Call an LLVM float intrinsic whose operands and result have this value's type."""
        suffix = f"v{self.lanes}f32" if isinstance(self.type, ir.VectorType) else "f32"
        operands = self, *map(self.like, others)
        return self.code.call(f"llvm.{intrinsic}.{suffix}", self.type, *operands)

    def max(self, other: Number) -> Value:
        """Return the larger value, or `other` if either is NaN. `min` treats NaN likewise."""
        # llvm.maxnum's care for NaN would cost x86 two more instructions.
        return (self > other).select(self, other)

    def min(self, other: Number) -> Value:
        return (self < other).select(self, other)

    def select(self, if_true: Value, if_false: Number) -> Value:
        chosen = self.code.builder.select(self.ir, if_true.ir, if_true.like(if_false).ir)
        return Value(self.code, chosen)

    def reduced(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine all lanes into a vector of one lane. Their number must be a power of two."""
        if (half := self.lanes // 2) == 0:
            return self
        low, high = self.shuffled(range(half)), self.shuffled(range(half, self.lanes))
        return combine(low, high).reduced(combine)

    def total(self) -> Value:
        return self.reduced(Value.__add__)

    def _binary(self, on_integers: str, on_floats: str, other: Number) -> Value:
        builder, operands = self.code.builder, (self.ir, self.like(other).ir)
        if self.is_float:
            return Value(self.code, getattr(builder, on_floats)(*operands, flags=["contract"]))
        return Value(self.code, getattr(builder, on_integers)(*operands))

    def _compare(self, relation: str, other: Number) -> Value:
        builder = self.code.builder
        compare = builder.fcmp_ordered if self.is_float else builder.icmp_signed
        return Value(self.code, compare(relation, self.ir, self.like(other).ir))

    def __add__(self, other: Number) -> Value:
        return self._binary("add", "fadd", other)

    def __sub__(self, other: Number) -> Value:
        return self._binary("sub", "fsub", other)

    def __mul__(self, other: Number) -> Value:
        return self._binary("mul", "fmul", other)

    def __truediv__(self, other: Number) -> Value:
        return self._binary("", "fdiv", other)

    def __floordiv__(self, other: Number) -> Value:
        """Divide integers, which must not be negative."""
        return self._binary("udiv", "", other)

    def __mod__(self, other: Number) -> Value:
        return self._binary("urem", "", other)

    def __lshift__(self, other: Number) -> Value:
        return self._binary("shl", "", other)

    def __xor__(self, other: Number) -> Value:
        return self._binary("xor", "", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __lt__(self, other: Number) -> Value:
        return self._compare("<", other)

    def __gt__(self, other: Number) -> Value:
        return self._compare(">", other)

    __radd__, __rmul__ = __add__, __mul__


Number = Value | float
Index = Value | int


@dataclass(frozen=True, eq=False)
class Pointer:
    """A typed address. Adding to it moves by whole elements."""

    code: Code
    ir: Any
    element: Type = FLOAT

    def __add__(self, elements: Index) -> Pointer:
        offset = self.code.index(elements).ir
        moved = self.code.builder.gep(self.ir, [offset], source_etype=self.element)
        return Pointer(self.code, moved, self.element)

    def to(self, element: Type) -> Pointer:
        return Pointer(self.code, self.ir, element)

    def load(self, lanes: int | None = None) -> Value:
        kind = self.element if lanes is None else vector_of(self.element, lanes)
        return Value(self.code, self.code.builder.load(self.ir, typ=kind, align=1))

    def follow(self) -> Pointer:
        """Load the address that is stored here."""
        return Pointer(self.code, self.code.builder.load(self.ir, typ=ADDRESS))

    def store(self, value: Value) -> None:
        self.code.builder.store(value.ir, self.ir, align=1)

    def prefetch(self) -> None:
        """Prefetch into the L2 cache. Any address is allowed."""
        settings = (self.code.constant(each, INT) for each in (0, 2, 1))
        self.code.call("llvm.prefetch.p0", VOID, self, *settings)

    def copy_from(self, source: Pointer, size: Index) -> None:
        """Copy `size` bytes. The two ranges may overlap."""
        code = self.code
        is_volatile = code.constant(0, ir.IntType(1))
        code.call("llvm.memmove.p0.p0.i64", VOID, self, source, code.index(size), is_volatile)


class Variable:
    """A value that changes in a loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._code = initial.code
        with self._code.builder.goto_entry_block():
            self._place = self._code.builder.alloca(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.builder.load(self._place))

    @value.setter
    def value(self, value: Value) -> None:
        self._code.builder.store(value.ir, self._place)


class Module:
    """The LLVM module of one program. Functions with identical code are kept once."""

    def __init__(self) -> None:
        self.ir = ir.Module()
        self._names: dict[str, str] = {}
        self._keyed: dict[Hashable, str] = {}

    def define_once(self, key: Hashable, write: Callable[..., None], *parameters: Type) -> str:
        """Define a function that `key` determines, without writing it again for an equal key."""
        if key not in self._keyed:
            self._keyed[key] = self.define(write.__name__, write, *parameters)
        return self._keyed[key]

    def define(self, label: str, write: Callable[..., None], *parameters: Type) -> str:
        """Call `write(code, *arguments)` for a function's body, and return the function's name."""
        name = self.ir.get_unique_name(label)
        function = ir.Function(self.ir, ir.FunctionType(VOID, parameters), name)
        function.attributes.add("noinline")
        function.attributes.add("nounwind")
        code = Code(self, function)
        kinds = (Pointer if kind is ADDRESS else Value for kind in parameters)
        write(code, *(kind(code, each) for kind, each in zip(kinds, function.args, strict=True)))
        code.builder.ret_void()
        kept = self._names.setdefault(str(function).replace(f'@"{name}"', "", 1), name)
        if kept != name:
            del self.ir.globals[name]
        return kept


class Code:
    """The body of the function that is being written."""

    def __init__(self, module: Module, function: Any) -> None:
        self.module = module
        entry, body = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(body)
        self.builder = ir.IRBuilder(body)

    def constant(self, number: float, kind: Type) -> Value:
        is_float = getattr(kind, "element", kind) == FLOAT
        return Value(self, ir.Constant(kind, float(number) if is_float else int(number)))

    def floats(self, number: float, lanes: int) -> Value:
        return self.constant(number, vector_of(FLOAT, lanes))

    def lane_numbers(self, lanes: int) -> Value:
        return Value(self, ir.Constant(vector_of(INT, lanes), list(range(lanes))))

    def index(self, number: Index) -> Value:
        return number if isinstance(number, Value) else self.constant(number, LONG)

    def call(self, name: str, result: Type, *arguments: Pointer | Index) -> Value:
        """Call a function of this module, an LLVM intrinsic, or a function of the C library."""
        values = [
            (each if isinstance(each, Pointer) else self.index(each)).ir for each in arguments
        ]
        if (function := self.module.ir.globals.get(name)) is None:
            kind = ir.FunctionType(result, [value.type for value in values])
            function = ir.Function(self.module.ir, kind, name)
        return Value(self, self.builder.call(function, values))

    def when(self, condition: Value) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self.builder.if_then(condition.ir)
        return context

    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Emit a loop that runs while the condition holds."""
        builder = self.builder
        head, body, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        builder.cbranch(condition().ir, body, end)
        builder.position_at_end(body)
        yield
        builder.branch(head)
        builder.position_at_end(end)

    def range(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Value]:
        counter = Variable(self.index(start))
        for _ in self.repeat(lambda: counter.value < stop):
            yield counter.value
            counter.value += step

    def runs(self, start: Index, stop: Value, sizes: Sequence[int]) -> Iterator[tuple[Value, int]]:
        """Cover a range with runs of these falling sizes, and yield each one's start and size.

        The last run is the shortest that reaches the end, which it may pass.
        """
        counter = Variable(self.index(start))
        for size, next_size in pairwise([*sizes, 0]):
            for _ in self.repeat(partial(lambda rest: counter.value + rest < stop, next_size)):
                yield counter.value, size
                counter.value += size

    def vectors(self, count: int, lanes: int) -> Iterator[tuple[Index, int]]:
        """Yield the start and lanes of each vector in `count` values. The last may be narrower."""
        whole = count - count % lanes
        if whole <= 2 * lanes:
            yield from ((start, lanes) for start in range(0, whole, lanes))
        else:
            yield from ((start, lanes) for start in self.range(0, whole, lanes))
        if whole < count:
            yield whole, count - whole
