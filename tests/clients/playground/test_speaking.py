"""Speaking and playing, and the words that are lit meanwhile."""

import itertools
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.clients.playground.browser import INSECURE_HOST, proxy, visit
from tests.clients.playground.steps import (
    TEXT,
    button,
    download,
    played,
    speak,
    speak_whole,
    text_box,
)
from tests.support.cluster import BOOK, eventually


def waveform_ink(page):
    return page.locator("#waveform").evaluate(
        """(canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
            .data.filter((alpha, index) => index % 4 === 3 && alpha).length"""
    )


def test_it_plays_every_sample_without_gaps_behind_a_proxy(browser, cluster):
    with proxy(cluster) as url, visit(browser, url) as page:
        flat = eventually(lambda: waveform_ink(page))
        speak(page, TEXT)
        expect(page.locator("#state")).to_have_text("Complete")

        pcm, pieces = cluster.pcm(TEXT), page.evaluate("scheduled")
        heard = np.concatenate([piece["samples"] for piece in pieces])
        assert np.array_equal(heard, np.frombuffer(pcm, "<i2"))
        assert len(pieces) > 1
        for before, piece in itertools.pairwise(pieces):
            end = before["at"] + len(before["samples"])
            assert piece["at"] == end or piece["now"] >= end  # a pause only for want of audio
        eventually(lambda: waveform_ink(page) > 3 * flat)
        expect(page.locator("#first-audio")).to_have_text(re.compile(r"^[1-9]\d* ms$"))
        assert float(page.inner_text("#rtf")) > 0
        assert float(page.inner_text("#length")[:-2]) == pytest.approx(len(pcm) / 48_000, abs=0.06)
        assert f"'{url}/v1/audio/speech'" in page.inner_text("#curl")


def test_the_keyboard_speaks_a_book_and_hangs_up(page, cluster):
    ended = cluster.health()["ended"]
    page.keyboard.press("Tab")
    expect(text_box(page)).to_be_focused()
    page.keyboard.press("Control+A")
    page.keyboard.insert_text(BOOK)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#workers .load", has_text=re.compile("^1 of "))).to_be_visible()
    expect(page.locator("#length")).to_have_text(re.compile(r"\d\d\.\d s|:"))
    eventually(lambda: page.evaluate("scheduled.some((piece) => piece.ended)"))
    expect(page.locator("#state")).to_have_text("Streaming")
    assert page.evaluate("scheduled.every((piece) => piece.at - piece.now <= 4 * 24000)")

    button(page, "Stop").focus()
    page.keyboard.press("Escape")
    expect(page.locator("#state")).to_have_text("Stopped before the end")
    expect(button(page, "Speak")).to_be_focused()
    assert page.evaluate("window.silenced")
    eventually(lambda: not any(cluster.active()))
    assert cluster.health()["ended"] == ended | {"cancelled": ended["cancelled"] + 1}
    assert download(page)[0] == "speech-partial.wav"


def test_a_broken_stream_is_shown_as_failed(browser, cluster):
    with (
        proxy(cluster, cut_after=50_000) as url,
        visit(browser, url, refusals=["ERR_INCOMPLETE_CHUNKED_ENCODING"]) as page,
    ):
        speak(page, TEXT)
        expect(page.locator("#speech-error")).to_contain_text("the stream broke")
        expect(button(page, "Stop")).to_be_disabled()
        expect(page.locator("#state")).to_have_text("Failed, and incomplete")
        expect(page.locator("#speech-error")).to_be_empty()  # since the server answers


def test_each_word_is_lit_in_its_turn(page, cluster):
    text = "Tickets cost $18.05 & gate <3 opens soon."
    page.evaluate(
        """() => {
          window.lit = [];
          const note = ({ target }) => target.ariaCurrent && lit.push(target.textContent);
          const options = { subtree: true, attributeFilter: ["aria-current"] };
          new MutationObserver((all) => all.forEach(note)).observe(words, options);
        }"""
    )
    speak_whole(page, text)
    expect(page.locator("#words span")).to_have_text(text.split())
    kind = cluster.get("/v1/models").json()["data"][0]["timestamps"]
    expect(page.locator("#words-accuracy")).to_have_text(f"Word times are {kind}.")
    expect(page.locator("#words [aria-current]")).to_have_count(0)

    # A busy machine may drop the frames of a short word.
    order = [text.split().index(word) for word in page.evaluate("lit")]
    assert order == sorted(order) and len(set(order)) > len(text.split()) / 2


def test_estimated_times_are_called_so(page):
    button(page, "jean").click()
    speak(page, TEXT)
    expect(page.locator("#words span")).to_have_text(TEXT.split())
    expect(page.locator("#words-accuracy")).to_have_text("Word times are estimated.")


def test_a_click_on_a_word_plays_from_it(page, cluster):
    speak_whole(page, TEXT)
    pcm = played(page)
    page.locator("#words span", has_text="seven").click()
    expect(page.locator("#state")).to_have_text("Playing")
    expect(page.locator("#state")).to_have_text("Complete")

    rest = played(page)
    _, seven, *_ = cluster.post(input=TEXT, timestamps=True).json()["words"]
    assert pcm.endswith(rest)
    assert (len(pcm) - len(rest)) / 48_000 == pytest.approx(seven["start"], abs=0.001)


def test_the_words_of_a_long_text_follow_the_arrow_keys(page):
    speak(page, BOOK[: len(BOOK) // 80])
    expect(page.locator("#words span")).to_have_count(200)
    page.locator("#words").focus()
    lit = page.locator("#words [aria-current]")
    for _ in range(8):
        page.keyboard.press("ArrowRight")
        expect(lit).to_be_in_viewport()
    assert page.locator("#words").evaluate("(box) => box.scrollTop") > 0


def test_loudness_and_speed_reach_the_audio(page, cluster):
    page.get_by_label("Loudness").select_option("-16")
    page.get_by_label("Speed").fill("1.5")
    speak_whole(page, TEXT)
    assert played(page) == cluster.pcm(TEXT, loudness=-16, speed=1.5)


def test_plain_http_plays_copies_and_explains_the_microphone(browser, cluster):
    with visit(browser, cluster.url.replace("127.0.0.1", INSECURE_HOST)) as page:
        button(page, "Record").click()
        expect(page.locator("#clone-error")).to_contain_text("HTTPS")
        speak(page, "Hello.")
        expect(page.locator("#state")).to_have_text("Complete")

        line = page.text_content("#curl")
        button(page, "Copy curl").click()
        expect(page.locator("#copy-status")).to_have_text("Copied")
        page.locator("#text").clear()
        page.keyboard.press("Control+V")
        expect(page.locator("#text")).to_have_value(line)


def test_a_hidden_tab_does_not_poll(page):
    page.clock.install()
    page.reload()
    expect(page.locator("#health")).to_have_text("Ready")
    # Headless pages are always visible.
    page.evaluate(
        """() => {
          Object.defineProperty(document, "hidden", { value: true, writable: true });
          const send = fetch;
          window.polls = 0;
          window.fetch = (url, options) => (polls++, send(url, options));
        }"""
    )
    for _ in range(20):
        page.clock.run_for(2000)
    page.evaluate("polls = 0")  # a listing that had begun goes on to its end
    for _ in range(20):
        page.clock.run_for(2000)
    assert page.evaluate("polls") == 0
    page.evaluate("document.hidden = false; document.dispatchEvent(new Event('visibilitychange'))")
    eventually(lambda: page.evaluate("polls"))
