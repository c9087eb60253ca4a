"""The kernel that samples the code that `Draws.sample` would from finite logits, and embeds it."""

from enum import IntEnum

from mynah_cluster.runtime.kernels import driver
from mynah_cluster.runtime.kernels.code import (
    FLOAT,
    INT,
    LONG,
    Code,
    Module,
    Pointer,
    Value,
    Variable,
    vector_of,
)

SAMPLE = "sample"
_LANES = 16
_INFINITY_BITS = 0x7F800000


class Field(IntEnum):
    """The words of the sampler's task. The arrays after ROWS have an entry for each row."""

    FUNCTION = 0
    EMBEDDINGS = 1
    POSITION = 2  # the embedding of the next code's position
    ROWS = 3
    LOGITS = 4
    BANNED = 5
    NOISE = 6
    TEMPERATURE = 7
    TOP_K = 8
    CODES = 9
    NEXT_INPUTS = 10  # two for each row


def define(module: Module, vocabulary: int, width: int) -> None:
    def sample(code: Code, task: Pointer, scratch: Pointer, share: Value, shares: Value) -> None:
        def array(field: Field) -> Pointer:
            return (task.to(LONG) + field).follow()

        for row in code.range(share, (task.to(LONG) + Field.ROWS).load(), shares):
            logits, banned, noise = (
                array(field) + row * vocabulary
                for field in (Field.LOGITS, Field.BANNED, Field.NOISE)
            )
            for at, lanes in code.vectors(vocabulary, _LANES):
                (logits + at).store((logits + at).load(lanes) + (banned + at).load(lanes))
            least = _kth_best(logits, vocabulary, (array(Field.TOP_K).to(LONG) + row).load())
            temperature = (array(Field.TEMPERATURE) + row).load()
            best, chosen = Variable(code.constant(float("-inf"), FLOAT)), Variable(code.index(0))
            for token in code.range(0, vocabulary):
                logit = (logits + token).load()
                score = logit / temperature + (noise + token).load()
                score = (logit < least).select(best.value, score)
                chosen.value = (score > best.value).select(token, chosen.value)
                best.value = score.max(best.value)
            (array(Field.CODES).to(LONG) + row).store(chosen.value)

            embedding = array(Field.EMBEDDINGS) + chosen.value * width
            for at, lanes in code.vectors(width, _LANES):
                x = (embedding + at).load(lanes) + (array(Field.POSITION) + at).load(lanes)
                for twin in range(2):
                    (array(Field.NEXT_INPUTS) + (row * 2 + twin) * width + at).store(x)

    module.define(SAMPLE, sample, *driver.KERNEL_PARAMETERS)


def _kth_best(values: Pointer, count: int, k: Value) -> Value:
    """Find the highest float that `k` of the values reach, by bisecting the floats in order."""
    code = values.code
    low, high = Variable(code.index(-_INFINITY_BITS)), Variable(code.index(_INFINITY_BITS + 1))
    for _ in code.repeat(lambda: low.value + 1 < high.value):
        middle = low.value + (high.value - low.value) // 2
        bound, below = _float_of(middle), Variable(code.constant(0, vector_of(INT, _LANES)))
        for at, lanes in code.vectors(count, _LANES):
            is_below = ((values + at).load(lanes) < bound).cast("zext", vector_of(INT, lanes))
            below.value += is_below.shuffled(range(_LANES))
        total = below.value.total().cast("bitcast", INT).cast("zext", LONG)
        is_too_high = count - total < k
        low.value = is_too_high.select(low.value, middle)
        high.value = is_too_high.select(middle, high.value)
    return _float_of(low.value)


def _float_of(rank: Value) -> Value:
    """Return the float that is `rank` floats above zero, or below it if that is negative."""
    magnitude = rank.max(0 - rank).cast("trunc", INT).cast("bitcast", FLOAT)
    return (rank < 0).select(0 - magnitude, magnitude)
