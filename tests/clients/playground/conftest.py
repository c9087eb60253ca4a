"""Chromium, and the real servers that the playground is tested against."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.clients.playground.browser import launch, visit
from tests.clients.playground.steps import KEY, listed_voices
from tests.support import sounds
from tests.support.cluster import serve

expect.set_options(timeout=60_000)  # it only keeps a broken test from hanging


# The driver runs an event loop, so it must end before another module's tests start theirs.
@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def browser(playwright, tmp_path_factory):
    heard = tmp_path_factory.mktemp("microphone") / "heard.wav"
    heard.write_bytes(sounds.save(sounds.speech_like(10, 48_000), rate=48_000))
    microphone = "--use-fake-ui-for-media-stream", f"--use-file-for-fake-audio-capture={heard}"
    with launch(playwright, *microphone) as chromium:
        yield chromium


@pytest.fixture(scope="session")
def cluster(piper_model, pocket_folder, tmp_path_factory):
    models = "--model", piper_model.card.name, "--model", pocket_folder
    with serve(*models, "--data-dir", tmp_path_factory.mktemp("voices")) as running:
        yield running


@pytest.fixture(scope="session")
def kokoro(kokoro_folder, piper_model):
    with serve("--model", kokoro_folder, "--model", piper_model.card.name) as running:
        yield running


@pytest.fixture(scope="session")
def key_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("keys") / "keys").write_text(KEY)
    return file


@pytest.fixture(scope="session")
def locked(piper_model, key_file):
    """It needs a key, and cannot clone."""
    flags = "--model", piper_model.card.name, "--workers", 1, "--api-key-file", key_file
    with serve(*flags) as running:
        yield running


@pytest.fixture
def page(request, browser, cluster):
    """The page of `cluster`. An indirect parameter lists the refusals that it may meet."""
    clipboard = ["clipboard-read", "clipboard-write"]
    refusals = getattr(request, "param", ())
    with visit(browser, cluster.url, refusals=refusals, permissions=clipboard) as opened:
        expect(listed_voices(opened).first).to_be_attached()
        yield opened
    for name in cluster.get("/v1/voices").json()["custom"]:
        cluster.delete(f"/v1/voices/{name}")
