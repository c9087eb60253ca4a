"""A pytest plugin: longer time limits for the heavy tiers, and a backstop behind pytest-timeout.

pytest-timeout fails a test from a signal handler, so its `with` blocks stop their servers. That
cannot end a test that hangs in native code, or again while it cleans up. The backstop then prints
every thread's stack and ends the process, and the kernel ends the clusters that it started.
"""

import faulthandler
import os
from pathlib import Path

import pytest

_TESTS = Path(__file__).parents[1]
_TIER_SECONDS = {"faults": 1200, "clients": 1200, "reference": 1800}  # pyproject.toml has the rest
_STDERR = pytest.StashKey[int]()


def pytest_configure(config):
    config.stash[_STDERR] = os.dup(2)  # during a test, descriptor 2 is captured


def pytest_collection_modifyitems(config, items):
    if config.getoption("timeout") is None:
        for tier, seconds in _TIER_SECONDS.items():
            for item in items:
                if item.path.is_relative_to(_TESTS / tier) and not item.get_closest_marker(
                    "timeout"
                ):
                    item.add_marker(pytest.mark.timeout(seconds))


def pytest_timeout_set_timer(item, settings):
    if not item.config.getoption("usepdb"):
        stderr = item.config.stash[_STDERR]
        faulthandler.dump_traceback_later(1.5 * settings.timeout, exit=True, file=stderr)


def pytest_timeout_cancel_timer():
    faulthandler.cancel_dump_traceback_later()
