"""The download and the curl line are of the present settings, and of what was heard."""

import re

import pytest
from playwright.sync_api import expect

from tests.clients.playground.steps import (
    CLIP,
    MARKUP,
    TEXT,
    button,
    choose_file,
    download,
    frames,
    held,
    played,
    run_in_shell,
    speak_whole,
    text_box,
)


def test_downloads_are_what_was_heard(page, cluster):
    asked = []
    page.on("request", lambda request: request.method == "POST" and asked.append(request))
    page.get_by_label("Seed").fill("-1")
    speak_whole(page, TEXT)
    name, wav = download(page)
    seed = int(page.inner_text("#seed-used"))
    assert (name, len(asked)) == ("speech.wav", 1)
    assert frames(wav) == cluster.pcm(TEXT, seed=seed)

    page.get_by_label("Format").select_option("flac")
    flac = cluster.post(input=TEXT, response_format="flac", seed=seed).content
    assert download(page) == ("speech.flac", flac)


@pytest.mark.parametrize(
    "name, change, fields",
    [
        ("text", lambda page: text_box(page).fill("Typed since."), {"input": "Typed since."}),
        ("voice", lambda page: button(page, "jean").click(), {"voice": "jean"}),
        ("speed", lambda page: page.get_by_label("Speed").fill("2"), {"speed": 2}),
        ("seed", lambda page: page.get_by_label("Seed").fill("7"), {"seed": 7}),
        ("loudness", lambda page: page.select_option("#loudness", "-16"), {"loudness": -16}),
    ],
)
def test_a_change_marks_the_take_as_old_and_is_downloaded(page, cluster, name, change, fields):
    speak_whole(page, "Hello.")
    download(page)
    expect(page.locator("#old-take")).to_be_empty()
    change(page)
    expect(page.locator("#old-take")).to_contain_text(f"a change to the {name}.")
    expect(page.locator("#state")).to_have_text("Out of date")
    expect(page.locator("#download-status")).to_be_empty()
    assert download(page) == ("speech.wav", cluster.post(**{"input": "Hello."} | fields).content)


def test_undoing_a_change_makes_the_take_current_again(page):
    speak_whole(page, "Hello.")
    text_box(page).fill("Hello!")
    expect(page.locator("#state")).to_have_text("Out of date")
    text_box(page).fill("Hello.")
    expect(page.locator("#state")).to_have_text("Complete")
    expect(page.locator("#old-take")).to_be_empty()


def test_only_its_own_button_cancels_a_download_and_says_so(page):
    speak_whole(page, "Hello.")
    page.get_by_label("Format").select_option("mp3")
    routes = held(page, "**/v1/audio/speech")
    button(page, "Download").click()
    button(page, "Speak").click()
    button(page, "Stop").click()
    page.keyboard.press("Escape")
    expect(page.locator("#download-status")).to_have_text("Making the file…")
    with page.expect_download() as started:
        routes[0].continue_()
    assert started.value.suggested_filename == "speech.mp3"

    button(page, "Download").press("Enter")
    expect(button(page, "Cancel the download")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#download-status")).to_have_text("The download was cancelled.")
    expect(button(page, "Download")).to_be_focused()


def test_the_curl_line_has_the_seed_that_was_heard(page, tmp_path):
    page.get_by_label("Seed").fill("-1")
    speak_whole(page, TEXT)
    assert frames(run_in_shell(page.inner_text("#curl"), tmp_path)) == played(page)

    page.get_by_label("Seed").fill(page.inner_text("#seed-used"))
    expect(page.locator("#old-take")).to_be_empty()


def test_a_download_that_draws_a_seed_names_it(page, cluster):
    text_box(page).fill(TEXT)
    page.get_by_label("Seed").fill("-1")
    _, wav = download(page)
    seed = re.search(r"with seed (\d+)", page.inner_text("#download-status"))[1]
    assert frames(wav) == cluster.pcm(TEXT, seed=int(seed))


@pytest.mark.parametrize("padding", ["", "\u3000" * 50_000], ids=["short", "over-128-KiB"])
def test_the_copied_line_survives_a_shell(page, cluster, tmp_path, padding):
    voice = "Zoë O'Neil"
    text = "It's \"$HOME\", `touch a` $(touch b); '\\'' %s !!\n\\n é \x7f" + padding
    cluster.upload(CLIP, name=voice)
    button(page, voice).click()
    text_box(page).fill(text)
    button(page, "Copy curl").click()
    expect(page.locator("#copy-status")).to_have_text("Copied")

    wav = run_in_shell(page.evaluate("navigator.clipboard.readText()"), tmp_path)
    assert frames(wav) == cluster.pcm(text, voice=voice)


def test_a_reload_keeps_what_was_typed_and_chosen(page):
    typed = {"#text": f"Zoë wrote\n{MARKUP}", "#speed": "1.5", "#seed": "7", "#name": "Ada"}
    picked = {"#loudness": "-20", "#format": "opus"}
    for place, value in typed.items():
        page.fill(place, value)
    for place, value in picked.items():
        page.select_option(place, value)
    button(page, "jean").click()
    line = page.inner_text("#curl")

    page.reload()
    expect(button(page, "jean")).to_have_attribute("aria-pressed", "true")
    assert {place: page.input_value(place) for place in typed | picked} == typed | picked
    assert page.inner_text("#curl") == line


def test_a_reload_that_would_lose_a_sample_asks_first(page):
    choose_file(page, CLIP)
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    expect(page.locator("#sample")).to_have_text("clip.wav")
