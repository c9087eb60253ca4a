"""Errors are shown as text, and go when their cause does."""

import re

from playwright.sync_api import expect

from tests.clients.playground.browser import visit
from tests.clients.playground.steps import (
    CLIP,
    KEY,
    MARKUP,
    OFFLINE,
    TEXT,
    button,
    choose_file,
    clone,
    download,
    frames,
    listed_voices,
    refusing,
    run_in_shell,
    speak,
    speak_whole,
    text_box,
)
from tests.support import many_models


@refusing(400)
def test_refusals_show_the_servers_message_as_text(page):
    speak(page, " ")
    expect(page.locator("#speech-error")).to_contain_text("input is empty")
    expect(page.locator("#state")).to_have_text("Failed")
    text_box(page).fill(f"Look at this. {MARKUP}")
    expect(page.locator("#speech-error")).to_be_empty()

    choose_file(page, b"not a sound", name=MARKUP)
    expect(page.locator("#sample")).to_have_text(MARKUP)
    page.get_by_label("Name", exact=True).fill(MARKUP)
    button(page, "Clone").click()
    for place in ("#clone-jobs .error", "#clone-jobs .badge", "#curl"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


@refusing(OFFLINE)
def test_messages_of_a_lost_connection_go_when_it_is_back(page, cluster):
    cluster.upload(CLIP, name="Ada")
    expect(button(page, "Ada")).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator("#health")).to_have_text("Unreachable")
    page.once("dialog", lambda dialog: dialog.accept())
    for name in ("Speak", "Download", "Hear jean", "Delete Ada"):
        button(page, name).click()
    clone(page, "Night porter")
    errors = page.locator(".error:not(:empty)")
    expect(errors).to_have_text([re.compile("cannot be reached")] * 4)
    expect(page.locator("#voice-error")).to_contain_text("Could not delete “Ada”")

    page.context.set_offline(False)
    expect(page.locator("#health")).to_have_text("Ready")
    assert errors.count() == 0
    button(page, "Try again").click()
    expect(page.locator("#clone-jobs")).to_contain_text("“Night porter” is ready")


def test_a_key_is_asked_for_and_kept_out_of_sight(browser, locked, tmp_path):
    with visit(browser, locked.url, refusals=[401]) as page:
        field = page.get_by_label("API key")
        expect(field).to_be_focused()
        expect(page.locator("#workers-note")).to_contain_text("only with an API key")
        field.fill("wrong €")
        field.press("Enter")
        expect(page.locator("#key-error")).to_contain_text("refused")
        field.fill(KEY)
        expect(page.locator("#key-error")).to_be_empty()
        field.press("Enter")
        expect(field).to_be_hidden()

        page.reload()
        expect(page.locator("#workers li")).to_have_count(1)
        expect(page.locator("#clone-limit")).to_contain_text("No model on this server can clone")
        expect(button(page, "Record")).to_be_disabled()
        speak_whole(page, TEXT)
        heard = frames(download(page)[1])
        assert KEY not in page.content() + str(page.context.storage_state())
        assert frames(run_in_shell(page.inner_text("#curl"), tmp_path, MYNAH_API_KEY=KEY)) == heard


def test_messages_of_a_wrong_key_go_when_it_is_right(browser, locked, key_file):
    def set_key(key):
        key_file.write_text(key)
        many_models.reload(locked)

    with visit(browser, locked.url, refusals=[401]) as page:
        field, errors = page.get_by_label("API key"), page.locator(".error:not(:empty)")
        expect(field).to_be_visible()
        for name in ("Speak", "Download"):
            button(page, name).click()
        expect(errors).to_have_text([re.compile("key")] * 2)
        field.fill(KEY)
        field.press("Enter")
        expect(field).to_be_hidden()
        assert errors.count() == 0
        expect(listed_voices(page)).to_have_count(1)

        try:
            set_key("another")
            expect(field).to_be_visible()
            expect(text_box(page)).to_be_focused()  # or the rest of a sentence would go in the key
            button(page, "Speak").click()
            expect(errors).to_have_count(1)
        finally:
            set_key(KEY)
        expect(field).to_be_hidden()
        assert errors.count() == 0
