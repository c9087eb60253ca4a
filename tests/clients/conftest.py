import os
import sys
from types import SimpleNamespace

import pytest

from tests.clients.ears import Ears
from tests.clients.network import loopback_only
from tests.clients.scene import KEY, SECOND_VOICE
from tests.support.cluster import serve

_CLIENT_SETTINGS = ("OPENAI_", "CARTESIA_", "ELEVEN", "LIVEKIT_", "OTEL_")


class _NoResampler:
    """Takes the place of `pipecat-resampler`, which Pipecat imports and which is not installed."""

    def __init__(self, *rates):
        raise AssertionError(f"Pipecat got audio at another rate than it asked for: {rates}")


sys.modules["pipecat_resampler"] = SimpleNamespace(
    Resampler=_NoResampler, StreamResampler=_NoResampler
)


@pytest.fixture(scope="session")
def ears():
    return Ears()


@pytest.fixture(scope="session")
def piper(piper_model):
    with serve("--model", piper_model.card.name, "--workers", 1, "--wyoming-port", 0) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def keyed(piper_model):
    """Needs KEY, and `nova` is a man's voice where the default is a woman's."""
    models = "--model", piper_model.card.name, "--model", f"piper/{SECOND_VOICE}"
    alias = "--voice-alias", f"nova={SECOND_VOICE}"
    with serve(*models, *alias, "--wyoming-port", 0, env={"MYNAH_API_KEY": KEY}) as cluster:
        yield cluster


@pytest.fixture
def offline(monkeypatch):
    """The session's fixtures come first, so their models are downloaded before this begins."""
    for name in list(os.environ):
        if name.startswith(_CLIENT_SETTINGS) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    with loopback_only():
        yield
