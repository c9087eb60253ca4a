"""The native loop that runs a list of tasks, on one thread or on several."""

from llvmlite import ir

from mynah_cluster.runtime.kernels.code import (
    ADDRESS,
    INT,
    LONG,
    VOID,
    Code,
    Module,
    Pointer,
    Value,
    Variable,
)
from mynah_cluster.runtime.kernels.layout import COPY, DRIVER, Field

KERNEL_PARAMETERS = (ADDRESS, ADDRESS, LONG, LONG)  # the task, scratch memory, share, shares


def define(module: Module) -> None:
    module.define(DRIVER, _drive, ADDRESS, LONG, ADDRESS, ADDRESS, LONG)
    module.define(COPY, _copy, *KERNEL_PARAMETERS)


def _drive(
    code: Code, tasks: Pointer, count: Value, scratch: Pointer, counters: Pointer, shares: Value
) -> None:
    """Emit the loop that every thread runs: claim the next share of a task, until none is left.

    A thread that starts late, or never, therefore delays no other.
    """
    builder, taken, done = code.builder, counters.to(LONG), counters.to(LONG) + 1

    def add(counter: Pointer, amount: int) -> Value:
        return Value(code, builder.atomic_rmw("add", counter.ir, LONG(amount), "acq_rel"))

    def finished() -> Value:
        return Value(code, builder.load_atomic(done.ir, "acquire", 8, typ=LONG))

    ticket = Variable(add(taken, 1))
    for _ in code.repeat(lambda: ticket.value < count * shares):
        number = ticket.value // shares
        for _ in code.repeat(lambda: finished() < ticket.value // shares * shares):
            code.call("sched_yield", INT)
        task = (tasks.to(LONG) + number).follow()
        kind = ir.FunctionType(VOID, KERNEL_PARAMETERS)
        function = builder.inttoptr((task.to(LONG) + Field.FUNCTION).load().ir, kind.as_pointer())
        builder.call(
            function, [task.ir, scratch.ir, (ticket.value - number * shares).ir, shares.ir]
        )
        add(done, 1)
        ticket.value = add(taken, 1)


def _copy(code: Code, task: Pointer, scratch: Pointer, share: Value, shares: Value) -> None:
    """Emit the task that copies STOP bytes of history between a stream's state and a buffer."""
    words = task.to(LONG)
    with code.when(share < 1):
        target, source = ((words + (Field.OPERANDS + n)).follow() for n in range(2))
        target.copy_from(source, (words + Field.STOP).load())
