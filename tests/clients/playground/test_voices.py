"""The list of voices: search, samples, mixes, and what each model takes."""

import pytest
from playwright.sync_api import expect

from mynah_cluster.voices import sample_texts
from tests.clients.playground.browser import visit
from tests.clients.playground.steps import (
    CLIP,
    button,
    clone,
    download,
    frames,
    listed_voices,
    played,
    sent_by,
    speak_whole,
)
from tests.support import many_models
from tests.support.cluster import serve


@pytest.fixture
def mixer(browser, kokoro):
    with visit(browser, kokoro.url, refusals=[400]) as page:
        expect(listed_voices(page).first).to_be_attached()
        yield page


def test_voices_that_change_elsewhere_show_with_no_reload(page, cluster):
    cluster.upload(CLIP, name="Zoë")
    page.get_by_role("searchbox").fill("ZOE")
    button(page, "Zoë").click()
    cluster.upload(CLIP, name="Zoe Two")
    expect(button(page, "Zoe Two")).to_be_visible()
    expect(button(page, "Zoë")).to_be_focused()

    cluster.delete("/v1/voices/Zoë")
    default = cluster.get("/v1/voices").json()["default"]
    expect(listed_voices(page)).to_have_text(["Zoe Two"])
    expect(page.locator("#voice-note")).to_contain_text(f"no longer has “Zoë”, so “{default}”")
    button(page, "Zoe Two").click()
    expect(page.locator("#voice-note")).not_to_contain_text("no longer")


def test_voices_are_found_by_name_model_and_language(mixer, piper_model):
    search, found = mixer.get_by_role("searchbox"), listed_voices(mixer)
    british = mixer.get_by_role("list", name="English (United Kingdom), kokoro")
    expect(british).to_have_text("bf_emma")
    for query, names in [("BELLA", ["af_bella"]), ("spanish kokoro", ["ef_dora"]), ("(.*", [])]:
        search.fill(query)
        expect(found).to_have_text(names)
    expect(mixer.locator("#voices-note")).to_have_text("No voice matches.")

    search.clear()
    mixer.get_by_label("Voices that speak").select_option(label="Japanese")
    expect(found).to_have_text(["jf_alpha"])
    expect(mixer.locator("#voice-count")).to_have_text("1 of 8 voices")
    mixer.get_by_label("Voices that speak").select_option(label="English")
    mixer.get_by_label("Voices of the model").select_option(piper_model.card.name)
    expect(found).to_have_text([piper_model.card.voices[0].name])


def test_a_sample_is_in_the_voices_language_and_leaves_the_take(mixer, kokoro):
    speak_whole(mixer, "Hello.")
    take = played(mixer)
    hear = button(mixer, "Hear ef_dora")
    hear.click()
    expect(hear).to_have_attribute("aria-pressed", "true")
    expect(hear).to_have_attribute("aria-pressed", "false")
    assert played(mixer) == kokoro.pcm(sample_texts.for_language("es"), voice="ef_dora")
    assert frames(download(mixer)[1]) == take

    hear.click()
    button(mixer, "Replay").click()
    assert hear.get_attribute("aria-pressed") == "false"


def test_a_mix_is_spoken_kept_and_set_aside(mixer, kokoro, piper_model):
    expect(button(mixer, f"Mix in {piper_model.card.voices[0].name}")).to_have_count(0)
    button(mixer, "af_bella").click()
    button(mixer, "Mix in af_sky").click()
    mixer.get_by_label("Weight of af_bella").fill("10")
    mixer.reload()
    expect(mixer.locator("#mix [data-part=share]")).to_have_text(["67%", "33%"])
    speak_whole(mixer, "Hello.")
    assert played(mixer) == kokoro.pcm("Hello.", voice="af_bella(2)+af_sky(1)")

    button(mixer, "bf_emma").click()
    expect(mixer.locator("#curl")).to_contain_text('"voice": "bf_emma"')
    mixer.get_by_role("switch", name="Speak with this mix").click()
    expect(mixer.locator("#curl")).to_contain_text('"voice": "af_bella(10)+af_sky(5)"')
    button(mixer, "Remove af_bella from the mix").click()
    expect(mixer.locator("#curl")).to_contain_text('"voice": "af_sky"')


def test_a_thousand_voices_are_one_row_to_the_tab_key(page):
    def with_many(route):
        listing = route.fetch().json()
        first = listing["voices"][0] | {"model": "pocket/stand-in"}
        names = (f"speaker {number}" for number in range(1000))
        listing["voices"] += [first | {"id": name, "name": name} for name in names]
        route.fulfill(json=listing)

    page.route("**/v1/voices?*", with_many)
    expect(button(page, "speaker 999")).to_be_attached()
    page.locator("#voice").press("Enter")
    page.keyboard.type("speaker 99")
    expect(page.locator("#voice-count")).to_contain_text("19 of 1,0")
    for key in ("ArrowDown", "End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#voice-name")).to_have_text("speaker 998")
    for key in ("Tab", "ArrowUp"):
        page.keyboard.press(key)
    expect(button(page, "Hear speaker 997")).to_be_focused()
    page.keyboard.press("Tab")
    expect(button(page, "Copy curl")).to_be_focused()
    page.unroute_all(behavior="wait")


@pytest.fixture(scope="module")
def stand_ins(breeze_folder, magpie_folder, tmp_path_factory):
    """Breeze, Magpie, and two Pocket models whose voices have the same names."""
    home = tmp_path_factory.mktemp("stand-ins")
    models = many_models.flags([breeze_folder, magpie_folder, *many_models.write(home, "ab")])
    with serve(*models, "--workers", 1, "--data-dir", home / "data") as running:
        yield running


def test_two_models_voices_of_one_name_are_both_offered(browser, stand_ins):
    with visit(browser, stand_ins.url) as page:
        expect(button(page, "jean")).to_have_count(2)
        button(page, "jean").last.click()
        sent = sent_by(page, button(page, "Speak"))
        assert (sent["model"], sent["voice"]) == ("pocket/b", "jean")


def test_a_voice_of_many_languages_speaks_the_chosen_one(browser, stand_ins):
    with visit(browser, stand_ins.url) as page:
        page.get_by_label("Voices that speak").select_option(label="German")
        sent = sent_by(page, button(page, "Hear Sofia"))
        assert (sent["language"], sent["input"]) == ("de", sample_texts.for_language("de"))
        button(page, "Sofia").click()
        language = page.get_by_label("Language", exact=True)
        expect(language).to_have_value("de")
        language.select_option(label="French")
        assert sent_by(page, button(page, "Speak"))["language"] == "fr"


def test_only_breeze_gets_instructions_and_a_transcript(page, browser, stand_ins):
    expect(page.get_by_label("Transcript")).to_be_hidden()
    with visit(browser, stand_ins.url) as own:
        own.get_by_label("Transcript").fill("Six & seven + eight.")
        clone(own, "Ada")
        expect(own.locator("#clone-jobs")).to_contain_text("is ready")
        assert stand_ins.get("/v1/voices/Ada").json()["transcript"] == "Six & seven + eight."
        own.get_by_label("Instructions").fill("Whisper.")
        assert sent_by(own, button(own, "Speak"))["instructions"] == "Whisper."

        button(own, "Sofia").click()
        expect(own.get_by_label("Instructions")).to_be_hidden()
        assert "instructions" not in sent_by(own, button(own, "Speak"))
