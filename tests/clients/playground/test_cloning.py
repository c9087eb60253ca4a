"""Cloning from a file or the microphone, and deleting a clone."""

import re

from playwright.sync_api import expect

from tests.clients.playground.browser import launch, visit
from tests.clients.playground.steps import (
    CLIP,
    TEXT,
    button,
    choose_file,
    clone,
    download,
    frames,
    held,
    refusing,
    speak,
)
from tests.support import sounds


def test_a_file_is_cloned_listed_spoken_and_deleted(page, cluster):
    clone(page, "Night porter", sounds.save(sounds.speech_like(12)))
    expect(page.locator("#clone-jobs .warning")).to_contain_text("The clip was cut")
    expect(page.locator("#voice-name")).to_have_text("Night porter")
    expect(page.get_by_role("list", name="Cloned voices")).to_have_text("Night porter")

    with page.expect_response("**/v1/audio/speech"):
        speak(page, TEXT)
    assert frames(download(page)[1]) == cluster.pcm(TEXT, voice="Night porter")

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete Night porter").click()
    expect(button(page, "Night porter")).to_have_count(0)
    listing = cluster.get("/v1/voices").json()
    assert (listing["custom"], page.inner_text("#voice-name")) == ([], listing["default"])
    expect(page.locator("#clone-jobs li")).to_have_count(0)
    expect(page.get_by_role("searchbox")).to_be_focused()


def test_a_second_clone_waits_its_turn_and_later_input_is_kept(page, cluster):
    routes = held(page, "**/v1/voices?name=First*")
    clone(page, "First")
    clone(page, "Second")
    states = page.locator("#clone-jobs .badge")
    expect(states).to_have_text(["“First” is being learnt…", "“Second” is waiting its turn"])
    choose_file(page, CLIP, name="third.wav")
    page.get_by_label("Name", exact=True).fill("Third")
    button(page, "jean").click()

    routes[0].continue_()
    expect(states).to_have_text(["“First” is ready", "“Second” is ready"])
    assert sorted(cluster.get("/v1/voices").json()["custom"]) == ["First", "Second"]
    assert (page.input_value("#name"), page.inner_text("#sample")) == ("Third", "third.wav")
    expect(page.locator("#voice-name")).to_have_text("jean")


@refusing(409)
def test_a_refused_clone_keeps_its_sample_for_another_try(page, cluster):
    clone(page, "jean")
    expect(page.locator("#clone-jobs .error")).to_contain_text("is taken")
    page.get_by_label("Its name").fill("Jean Two")
    expect(page.locator("#clone-jobs .error")).to_be_empty()
    button(page, "Try again").click()
    expect(page.locator("#voice-name")).to_have_text("Jean Two")
    assert cluster.get("/v1/voices").json()["custom"] == ["Jean Two"]


def test_the_microphone_is_cloned_and_released(page, cluster):
    button(page, "Record").click()
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:(0[4-9]|[12]\d) of 0:30"))
    button(page, "Stop recording").click()
    page.get_by_label("Name", exact=True).fill("Me")
    button(page, "Clone").click()
    expect(page.locator("#clone-jobs")).to_contain_text("is ready")
    assert cluster.get("/v1/voices").json()["custom"] == ["Me"]
    assert page.evaluate("microphone.getTracks().map((track) => track.readyState)") == ["ended"]


def test_a_denied_microphone_is_explained(playwright, cluster):
    with (
        launch(playwright, "--use-fake-ui-for-media-stream=deny") as browser,
        visit(browser, cluster.url) as page,
    ):
        button(page, "Record").click()
        expect(page.locator("#clone-error")).to_contain_text("The microphone is blocked")
        expect(button(page, "Choose a file")).to_be_enabled()
