"""The page on a phone and on a desktop."""

import re

import pytest
from playwright.sync_api import expect

from tests.clients.playground.browser import visit
from tests.clients.playground.steps import CLIP, button, choose_file, clone, speak
from tests.support.cluster import BOOK

# The words, of a length that fits any line, whose letters are on more than one line.
BROKEN_WORDS = """() => {
  const [texts, broken] = [document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), []];
  while (texts.nextNode()) {
    for (const { 0: word, index } of texts.currentNode.data.matchAll(/\\b\\w{2,20}\\b/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  return broken;
}"""


def screen(width):
    is_phone = width < 500
    viewport = {"width": width, "height": 740}
    return {"viewport": viewport, "is_mobile": is_phone, "has_touch": is_phone}


def check_layout(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(BROKEN_WORDS) == []
    controls = page.locator(":is(button, input, select, textarea):visible").all()
    assert len(controls) > 10
    for control in controls:
        box = control.bounding_box()
        assert round(min(box["width"], box["height"])) >= 44, control
        expect(control).to_have_accessible_name(re.compile(r"\w"))


@pytest.mark.parametrize("width", [320, 340, 360, 1280])
def test_no_word_breaks_and_nothing_overflows(browser, cluster, width):
    with visit(browser, cluster.url, refusals=[400], **screen(width)) as page:
        clone(page, "W" * 64, b"not a sound")
        expect(button(page, "Try again")).to_be_visible()
        choose_file(page, CLIP, name="W" * 100)
        speak(page, "Hello. " + "-" * 200 + BOOK[:500])
        expect(page.locator("#words span").first).to_be_visible()
        button(page, "Stop").click()
        button(page, "jean").click()
        button(page, "Copy curl").click()
        expect(page.locator("#copy-status")).not_to_be_empty()
        check_layout(page, width)


def test_a_mix_fits_a_phone(browser, kokoro):
    with visit(browser, kokoro.url, **screen(320)) as page:
        button(page, "Mix in af_bella").tap()
        expect(page.locator("#mix li")).to_have_count(2)
        check_layout(page, 320)
