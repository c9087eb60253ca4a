"""What a user does on the page, and what the tests read back from it."""

import io
import os
import subprocess
import wave

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support import sounds

TEXT = "Locker seven is open."
KEY = "a-key-for-the-playground"
MARKUP = "<img src=x onerror=alert(1)>"
OFFLINE = "ERR_INTERNET_DISCONNECTED"
CLIP = sounds.save(sounds.speech_like())


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def text_box(page):
    return page.get_by_label("Text", exact=True)


def speak(page, text):
    text_box(page).fill(text)
    button(page, "Speak").click()


def speak_whole(page, text):
    """Speak, and wait until all of the audio has been played."""
    with page.expect_response("**/v1/audio/speech"):
        speak(page, text)
    expect(page.locator("#state")).to_have_text("Complete")


def sent_by(page, control):
    """Click, and return the speech request that follows."""
    with page.expect_request("**/v1/audio/speech") as sent:
        control.click()
    return sent.value.post_data_json


def played(page):
    """Take the PCM that has gone to the loudspeaker since the last call."""
    pieces = page.evaluate("scheduled.splice(0)")
    return np.concatenate([piece["samples"] for piece in pieces]).astype("<i2").tobytes()


def held(page, pattern):
    """Hold the POSTs to an address. The list gets their routes, for the test to release."""
    routes = []

    def hold(route):
        if route.request.method == "POST":
            routes.append(route)
        else:
            route.continue_()

    page.route(pattern, hold)
    return routes


def listed_voices(page):
    return page.locator("#voices [data-part=choose]")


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


def clone(page, name, data=CLIP):
    choose_file(page, data)
    page.get_by_label("Name", exact=True).fill(name)
    button(page, "Clone").click()


def run_in_shell(line, folder, **env):
    subprocess.run(["sh"], input=line.encode(), cwd=folder, env=os.environ | env, check=True)
    (made,) = folder.iterdir()
    return made.read_bytes()


def refusing(*refusals):
    """Mark a test whose `page` is meant to meet these statuses or network errors."""
    return pytest.mark.parametrize("page", [refusals], indirect=True, ids=["refused"])
