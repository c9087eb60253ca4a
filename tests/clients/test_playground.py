"""The playground in headless Chromium, against real servers."""

import io
import itertools
import os
import re
import subprocess
import wave

import numpy as np
import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.clients.browser import INSECURE_HOST, launch, proxy, visit
from tests.support import sounds
from tests.support.cluster import BOOK, eventually, serve

TEXT = "Locker seven is open."
KEY = "a-key-for-the-playground"
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)  # it only keeps a broken test from hanging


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


@pytest.fixture(scope="module")
def cluster(piper_model, pocket_folder, tmp_path_factory):
    models = "--model", piper_model.card.name, "--model", pocket_folder
    with serve(*models, "--data-dir", tmp_path_factory.mktemp("voices")) as running:
        yield running


@pytest.fixture(scope="module")
def locked(piper_model):
    """It needs a key, and cannot clone."""
    model = "--model", piper_model.card.name
    with serve(*model, "--workers", 1, env={"MYNAH_API_KEY": KEY}) as running:
        yield running


@pytest.fixture
def page(browser, cluster):
    with visit(browser, cluster.url, permissions=["clipboard-read", "clipboard-write"]) as opened:
        expect(opened.locator("#voice")).to_be_enabled()
        yield opened
    for name in cluster.get("/v1/voices").json()["custom"]:
        requests.delete(f"{cluster.url}/v1/voices/{name}", timeout=60)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def speak(page, text):
    page.get_by_label("Text", exact=True).fill(text)
    button(page, "Speak").click()


def download(page):
    with page.expect_download() as started:
        button(page, "Download").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def frames(wav):
    with wave.open(io.BytesIO(wav)) as file:
        assert (file.getnchannels(), file.getsampwidth(), file.getframerate()) == (1, 2, 24_000)
        assert file.getnframes() * 2 == len(wav) - 44
        return file.readframes(file.getnframes())


def choose_file(page, data, name="clip.wav"):
    with page.expect_file_chooser() as chooser:
        button(page, "Choose a file").click()
    chooser.value.set_files({"name": name, "mimeType": "audio/wav", "buffer": data})


def run_in_shell(line, folder, **env):
    subprocess.run(["sh"], input=line.encode(), cwd=folder, env=os.environ | env, check=True)
    (made,) = folder.iterdir()
    return made.read_bytes()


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
        played = np.concatenate([piece["samples"] for piece in pieces])
        assert np.array_equal(played, np.frombuffer(pcm, "<i2"))
        assert len(pieces) > 1
        for before, piece in itertools.pairwise(pieces):
            end = before["at"] + len(before["samples"])
            assert piece["at"] == end or piece["now"] >= end  # a pause only for want of audio
        eventually(lambda: waveform_ink(page) > 3 * flat)
        expect(page.locator("#first-audio")).to_have_text(re.compile(r"^[1-9]\d* ms$"))
        assert float(page.inner_text("#rtf")) > 0
        assert float(page.inner_text("#length")[:-2]) == pytest.approx(len(pcm) / 48_000, abs=0.06)
        assert f"'{url}/v1/audio/speech'" in page.inner_text("#curl")


def test_a_long_take_survives_split_samples_and_keeps_few_peaks(page):
    outcome = page.evaluate(
        """async () => {
          const { Take } = await import("./playground/take.js");
          const samples = Int16Array.from({ length: 1_100_000 }, (_, index) => index * 7919);
          const [bytes, take] = [new Uint8Array(samples.buffer), new Take()];
          for (let at = 0; at < bytes.length; at += 4001) take.append(bytes.slice(at, at + 4001));
          let [read, wrong] = [0, 0];
          while (read < take.samples) {
            for (const got of await take.read(read, 7001)) wrong += got * 32768 !== samples[read++];
          }
          const saved = new Int16Array(await take.wav().slice(44).arrayBuffer());
          wrong += samples.filter((sample, index) => sample !== saved[index]).length;
          return [read, saved.length, wrong, take.peaks.length <= 2048];
        }"""
    )
    assert outcome == [1_100_000, 1_100_000, 0, True]


def test_downloads_are_what_was_heard(page, cluster):
    asked = []
    page.on("request", lambda request: request.method == "POST" and asked.append(request))
    page.get_by_label("Speed").fill("1.5")
    page.get_by_label("Seed").fill("-1")
    speak(page, TEXT)
    name, wav = download(page)
    settings = {"speed": 1.5, "seed": int(page.inner_text("#seed-used"))}
    assert (name, len(asked)) == ("speech.wav", 1)
    assert frames(wav) == cluster.pcm(TEXT, **settings)

    page.get_by_label("Text", exact=True).fill("Typed since.")
    page.get_by_label("Format").select_option("flac")
    flac = cluster.post(input=TEXT, response_format="flac", **settings).content
    assert download(page) == ("speech.flac", flac)


def test_the_keyboard_speaks_a_book_and_hangs_up(page, cluster):
    ended = cluster.health()["ended"]
    page.keyboard.press("Tab")
    expect(page.get_by_label("Text", exact=True)).to_be_focused()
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
        proxy(cluster, cut_after=20_000) as url,
        visit(browser, url, refusals=["ERR_INCOMPLETE_CHUNKED_ENCODING"]) as page,
    ):
        speak(page, TEXT)
        expect(page.locator("#speech-error")).to_contain_text("incomplete")
        expect(button(page, "Stop")).to_be_disabled()
        expect(page.locator("#state")).to_have_text("Failed")


def test_refusals_show_the_servers_message_as_text(browser, cluster):
    with visit(browser, cluster.url, refusals=[400]) as page:
        speak(page, " ")
        expect(page.locator("#speech-error")).to_contain_text("input is empty")
        expect(page.locator("#state")).to_have_text("Failed")
        speak(page, f"Look at this. {MARKUP}")
        expect(page.locator("#speech-error")).to_be_empty()

        choose_file(page, b"not a sound", name=MARKUP)
        page.get_by_label("Name").fill(MARKUP)
        button(page, "Clone").click()
        for place in ("#clone-error", "#sample", "#curl"):
            expect(page.locator(place)).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)


@pytest.mark.parametrize("padding", ["", "\u3000" * 50_000], ids=["short", "over-128-KiB"])
def test_the_copied_line_survives_a_shell(page, cluster, tmp_path, padding):
    voice = "Zoë O'Neil"
    text = "It's \"$HOME\", `touch a` $(touch b); '\\'' %s !!\n\\n é \x7f" + padding
    clip = sounds.save(sounds.speech_like())
    requests.post(f"{cluster.url}/v1/voices", clip, params={"name": voice}, timeout=60)
    page.reload()
    page.get_by_label("Voice", exact=True).select_option(voice)
    page.get_by_label("Text", exact=True).fill(text)
    button(page, "Copy curl").click()
    expect(page.locator("#copy-status")).to_have_text("Copied")

    wav = run_in_shell(page.evaluate("navigator.clipboard.readText()"), tmp_path)
    assert frames(wav) == cluster.pcm(text, voice=voice)


def test_a_file_is_cloned_listed_spoken_and_deleted(page, cluster):
    choose_file(page, sounds.save(sounds.speech_like(12)))
    page.get_by_label("Name").fill("Night porter")
    button(page, "Clone").click()
    expect(page.locator("#clone-warnings")).to_contain_text("The clip was cut")
    expect(page.locator("#voice")).to_have_value("Night porter")
    groups = page.locator("optgroup").evaluate_all("(groups) => groups.map((g) => g.label)")
    assert groups == [*cluster.health()["models"], "Cloned voices"]

    speak(page, TEXT)
    assert frames(download(page)[1]) == cluster.pcm(TEXT, voice="Night porter")

    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete Night porter").click()
    expect(page.locator("#clones-card")).to_be_hidden()
    listing = cluster.get("/v1/voices").json()
    assert (listing["custom"], page.input_value("#voice")) == ([], listing["default"])


def test_the_microphone_is_cloned_and_released(page, cluster):
    button(page, "Record").click()
    expect(page.get_by_role("timer")).to_have_text(re.compile(r"0:(0[4-9]|[12]\d) of 0:30"))
    button(page, "Stop recording").click()
    page.get_by_label("Name").fill("Me")
    button(page, "Clone").click()
    expect(page.locator("#clone-status")).to_contain_text("is ready")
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


def test_a_key_is_asked_for_and_kept_out_of_sight(browser, locked, tmp_path):
    with visit(browser, locked.url, refusals=[401]) as page:
        field = page.get_by_label("API key")
        expect(field).to_be_focused()
        expect(page.locator("#workers-note")).to_contain_text("only with an API key")
        field.fill("wrong €")
        field.press("Enter")
        expect(page.locator("#key-error")).to_contain_text("refused")
        field.fill(KEY)
        field.press("Enter")
        expect(field).to_be_hidden()

        page.reload()
        expect(page.locator("#workers li")).to_have_count(1)
        expect(page.locator("#clone-limit")).to_contain_text("No model on this server can clone")
        expect(button(page, "Record")).to_be_disabled()
        speak(page, TEXT)
        heard = frames(download(page)[1])
        assert KEY not in page.content() + str(page.context.storage_state())
        assert frames(run_in_shell(page.inner_text("#curl"), tmp_path, MYNAH_API_KEY=KEY)) == heard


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
          window.fetch = (url, options) => ((polls += url.endsWith("/health")), send(url, options));
        }"""
    )
    for _ in range(20):
        page.clock.run_for(2000)
    assert page.evaluate("polls") == 0
    page.evaluate("document.hidden = false; document.dispatchEvent(new Event('visibilitychange'))")
    eventually(lambda: page.evaluate("polls"))


def test_it_fits_a_phone(browser, cluster):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
    with visit(browser, cluster.url, **phone) as page:
        choose_file(page, sounds.save(sounds.speech_like()), name="W" * 100)
        page.get_by_label("Text", exact=True).fill("Hello. " + "-" * 200)
        button(page, "Speak").tap()
        expect(button(page, "Download")).to_be_enabled()

        assert page.evaluate("document.documentElement.scrollWidth") == 360
        controls = page.locator(":is(button, input, select, textarea):visible").all()
        assert len(controls) > 10
        for control in controls:
            box = control.bounding_box()
            assert round(min(box["width"], box["height"])) >= 44, control
            expect(control).to_have_accessible_name(re.compile(r"\w"))


def test_breeze_gets_instructions_and_a_transcript(page, browser, breeze_folder, tmp_path):
    expect(page.get_by_label("Instructions")).to_be_hidden()
    expect(page.get_by_label("Transcript")).to_be_hidden()
    (clip := tmp_path / "clip.wav").write_bytes(sounds.save(sounds.speech_like()))
    flags = "--model", breeze_folder, "--workers", 1, "--data-dir", tmp_path
    with serve(*flags) as breeze, visit(browser, breeze.url) as own:
        own.locator("#file").set_input_files(clip)
        own.get_by_label("Transcript").fill("Six & seven + eight.")
        button(own, "Clone").click()
        expect(own.locator("#clone-status")).to_contain_text("is ready")
        *_, added = breeze.get("/v1/voices").json()["voices"]
        assert added["transcript"] == "Six & seven + eight."
        own.get_by_label("Instructions").fill("Whisper.")
        with own.expect_request(lambda request: request.method == "POST") as sent:
            speak(own, TEXT)
        assert sent.value.post_data_json["instructions"] == "Whisper."
