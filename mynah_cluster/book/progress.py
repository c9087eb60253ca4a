"""Show a book's progress, and write lengths of time."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

_FORMAT = "{percentage:3.0f}% |{bar}| {elapsed} so far, {remaining} left{postfix}"
_TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 30  # between updates


@contextmanager
def progress_bar(total: int, done: int) -> Iterator[Callable[[int, float], None]]:
    """Count characters. Yields a function that takes those of a unit, and its seconds of audio."""
    bar = tqdm(
        total=total,
        initial=done,
        bar_format=_FORMAT,
        smoothing=0,  # the mean rate, since the units of a batch end together
        mininterval=_TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS,
        miniters=1,
    )
    audio = 0.0

    def advance(characters: int, seconds: float) -> None:
        nonlocal audio
        audio += seconds
        pace = audio / max(bar.format_dict["elapsed"], 1e-3)
        bar.set_postfix_str(f"{pace:.1f} times real time", refresh=False)
        bar.update(characters)

    with bar, logging_redirect_tqdm([logging.getLogger("mynah_cluster")]):
        yield advance


def clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"
