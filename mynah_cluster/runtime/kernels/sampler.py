"""The kernels between a depth loop's graphs: they pair hidden states, and sample and embed a code.

The code is the one that `Draws.sample` would give from finite logits.
"""

from collections.abc import Callable
from enum import IntEnum

from mynah_cluster.runtime import sampling
from mynah_cluster.runtime.depth import DepthModel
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
from mynah_cluster.runtime.sampling import WHOLE_MASS

PAIR, SAMPLE = "pair", "sample"
_LANES = 16
_INFINITY_BITS = 0x7F800000


class PairField(IntEnum):
    """The words of the task that puts each request's two hidden states side by side."""

    FUNCTION = 0
    REQUESTS = 1
    PAIRS = 2
    HIDDEN = 3  # the first row's
    STRIDE = 4  # from one row's to the next's, in values
    RESULT = 5


class Field(IntEnum):
    """The words of the sampler's task. The arrays from PAIRS to CODES are by request."""

    FUNCTION = 0
    EMBEDDINGS = 1
    POSITION = 2  # the embedding of the next code's position
    REQUESTS = 3
    PAIRS = 4
    LOGITS = 5
    BANNED = 6
    NOISE = 7
    TEMPERATURE = 8
    TOP_K = 9
    TOP_P = 10
    CODES = 11
    NEXT_INPUTS = 12  # by row


def define(module: Module, model: DepthModel) -> None:
    vocabulary, width = model.vocabulary, model.width

    def pair(code: Code, task: Pointer, scratch: Pointer, share: Value, shares: Value) -> None:
        words = task.to(LONG)
        pairs, hidden, result = (
            (words + field).follow()
            for field in (PairField.PAIRS, PairField.HIDDEN, PairField.RESULT)
        )
        for n in code.range(share, (words + PairField.REQUESTS).load() * 2, shares):
            source = hidden + (pairs.to(LONG) + n).load() * (words + PairField.STRIDE).load()
            (result + n * model.hidden_width).copy_from(source, 4 * model.hidden_width)

    def sample(code: Code, task: Pointer, scratch: Pointer, share: Value, shares: Value) -> None:
        def array(field: Field) -> Pointer:
            return (task.to(LONG) + field).follow()

        for request in code.range(share, (task.to(LONG) + Field.REQUESTS).load(), shares):
            logits, banned, noise = (
                array(field) + request * vocabulary
                for field in (Field.LOGITS, Field.BANNED, Field.NOISE)
            )
            for at, lanes in code.vectors(vocabulary, _LANES):
                (logits + at).store((logits + at).load(lanes) + (banned + at).load(lanes))
            temperature = (array(Field.TEMPERATURE) + request).load()
            limits = ((array(f).to(LONG) + request).load() for f in (Field.TOP_K, Field.TOP_P))
            least = _least_kept(logits, vocabulary, temperature, *limits)
            best, chosen = Variable(code.constant(float("-inf"), FLOAT)), Variable(code.index(0))
            for token in code.range(0, vocabulary):
                logit = (logits + token).load()
                score = logit / temperature + (noise + token).load()
                score = (logit < least).select(best.value, score)
                chosen.value = (score > best.value).select(token, chosen.value)
                best.value = score.max(best.value)
            (array(Field.CODES).to(LONG) + request).store(chosen.value)

            embedding = array(Field.EMBEDDINGS) + chosen.value * width
            rows = [(array(Field.PAIRS).to(LONG) + (request * 2 + n)).load() for n in range(2)]
            for at, lanes in code.vectors(width, _LANES):
                x = (embedding + at).load(lanes) + (array(Field.POSITION) + at).load(lanes)
                for row in rows:
                    (array(Field.NEXT_INPUTS) + row * width + at).store(x)

    module.define(PAIR, pair, *driver.KERNEL_PARAMETERS)
    module.define(SAMPLE, sample, *driver.KERNEL_PARAMETERS)


def _least_kept(logits: Pointer, count: int, temperature: Value, k: Value, p: Value) -> Value:
    """Return the lowest logit that top-k and then top-p keep."""
    code = logits.code

    def total_from(bound: Value, weigh: Callable[[Value], Value]) -> Value:
        """Sum an integer weight of each logit that reaches `bound`."""
        sums = Variable(code.constant(0, vector_of(LONG, _LANES)))
        for at, lanes in code.vectors(count, _LANES):
            values = (logits + at).load(lanes)
            weights = weigh(values)
            weights = (values < bound).select(weights.like(0), weights)
            sums.value += weights.cast("zext", vector_of(LONG, lanes)).shuffled(range(_LANES))
        return sums.value.total().cast("bitcast", LONG)

    def count_from(bound: Value) -> Value:
        return total_from(bound, lambda values: code.constant(1, vector_of(INT, values.lanes)))

    least = Variable(_highest_bound(count_from, k))
    with code.when(p < WHOLE_MASS):
        peak = _highest_bound(count_from, code.index(1))

        def mass(values: Value) -> Value:
            exponents = ((values - peak) / temperature).max(sampling.LEAST_EXPONENT)
            floats: Value = sampling.mass(exponents)
            return floats.cast("fptosi", vector_of(INT, values.lanes))

        limit = total_from(least.value, mass) * p // WHOLE_MASS
        least.value = least.value.max(_highest_bound(lambda x: total_from(x, mass), limit + 1))
    return least.value


def _highest_bound(total_from: Callable[[Value], Value], wanted: Value) -> Value:
    """Find the highest float from which a total reaches `wanted`, by bisecting floats in order."""
    code = wanted.code
    low, high = Variable(code.index(-_INFINITY_BITS)), Variable(code.index(_INFINITY_BITS + 1))
    for _ in code.repeat(lambda: low.value + 1 < high.value):
        middle = low.value + (high.value - low.value) // 2
        is_too_high = total_from(_float_of(middle)) < wanted
        low.value = is_too_high.select(low.value, middle)
        high.value = is_too_high.select(middle, high.value)
    return _float_of(low.value)


def _float_of(rank: Value) -> Value:
    """Return the float that is `rank` floats above zero, or below it if that is negative."""
    magnitude = rank.max(0 - rank).cast("trunc", INT).cast("bitcast", FLOAT)
    return (rank < 0).select(0 - magnitude, magnitude)
