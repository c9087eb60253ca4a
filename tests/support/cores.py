"""Divide the host's CPUs among xdist workers.

A cluster pins its workers to the first CPUs of its affinity mask. With one mask for all, the
clusters of parallel tests would crowd onto the same core.
"""

from itertools import pairwise

from mynah_cluster.host import cpus

# With these, a cluster of one worker may still need several CPUs.
_SHAPE_FLAGS = {"--threads", "--device", "--profile", "--config"}

_own: tuple[int, ...] = ()  # empty outside an xdist worker


def divide(allowed, number, count):
    """Return the CPUs of xdist worker `number` of `count`, and its affinity mask.

    The mask borrows a neighbour's CPU if it would have only one, as some tests need two workers.
    """
    # With a stride, each gets whole cores first, since `allowed` lists their other threads last.
    own = allowed[number % len(allowed) :: count]
    borrowed = allowed[(number + 1) % len(allowed)]
    return own, set(own) if len(own) > 1 else {*own, borrowed}


def claim(number, count):
    """Confine this xdist worker, and so all that it starts, to its share of the CPUs."""
    global _own
    _own, mask = divide(cpus.detect().allowed, number, count)
    cpus.pin(0, mask)


def for_cluster(arguments):
    """Return the CPUs to start a cluster on, or () if it may need the borrowed one too."""
    words = list(map(str, arguments))
    needs_one = ("--workers", "1") in pairwise(words) and _SHAPE_FLAGS.isdisjoint(words)
    return _own if needs_one else ()
