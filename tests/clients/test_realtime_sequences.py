"""The messages that Open WebUI and a web page send to `/v1/realtime`.

Open WebUI is not run. Its messages and checks were read from `_tts_openai_realtime` in its 0.12.4,
and are repeated here over aiohttp, which it uses too.
"""

import asyncio
import base64

import aiohttp
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from mynah_cluster.audio.pcm import from_pcm
from tests.clients.ears import words
from tests.clients.playground.browser import launch
from tests.clients.scene import KEY, REPLY, SECOND_VOICE, directly
from tests.support.realtime import audio_of, checked, message, response

pytestmark = pytest.mark.usefixtures("offline")

_COMMON = {
    "output_modalities": ["audio"],
    "tools": [],
    "tool_choice": "none",
    "instructions": "A prompt that tells a language model to read the message aloud.",
}
_IN_A_PAGE = """([url, key, response]) => new Promise((resolve, reject) => {
  const socket = new WebSocket(url, ["realtime", `openai-insecure-api-key.${key}`]);
  const events = [];
  socket.onopen = () => socket.send(JSON.stringify({ type: "response.create", response }));
  socket.onclose = () => reject(new Error("the socket closed"));
  socket.onmessage = ({ data }) => {
    events.push(JSON.parse(data));
    if (["response.done", "error"].includes(events.at(-1).type)) resolve(events);
  };
})"""


async def as_open_webui(cluster, text, voice):
    """Return the audio, or the error event at which Open WebUI gives up."""
    audio = {
        "input": {"turn_detection": None, "transcription": None},
        "output": {"format": {"type": "audio/pcm", "rate": 24000}, "voice": voice},
    }
    session = {"type": "realtime", "audio": audio} | _COMMON
    wanted = {"conversation": "none", "input": [message(text)]} | _COMMON
    answers = {
        "session.created": {"type": "session.update", "session": session},
        "session.updated": {"type": "response.create", "response": wanted},
    }
    url = f"{cluster.url.replace('http', 'ws')}/v1/realtime?model=gpt-realtime-2.1-mini"
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as http,
        http.ws_connect(url) as socket,
    ):
        pcm, response_id = b"", None
        while (event := await socket.receive_json())["type"] != "response.done":
            if event["type"] == "error":
                return event["error"]
            if event["type"] in answers:
                await socket.send_json(answers[event["type"]])
            elif event["type"] == "response.created":
                assert response_id is None
                response_id = event["response"]["id"]
            elif event["type"] == "response.output_audio.delta":
                assert event["response_id"] == response_id
                pcm += base64.b64decode(event["delta"], validate=True)
    assert (event["response"]["id"], event["response"]["status"]) == (response_id, "completed")
    return from_pcm(pcm)


def test_open_webuis_messages_speak_its_text_alone(keyed, ears):
    samples = asyncio.run(as_open_webui(keyed, REPLY, "alloy"))
    assert np.array_equal(samples, directly(keyed, REPLY))
    assert words(ears.hear(samples)) == words(REPLY)


def test_open_webuis_voice_may_be_any_of_the_servers(keyed):
    samples = asyncio.run(as_open_webui(keyed, REPLY, SECOND_VOICE))
    assert np.array_equal(samples, directly(keyed, REPLY, voice=SECOND_VOICE))
    assert asyncio.run(as_open_webui(keyed, REPLY, "nobody"))["code"] == "voice_not_found"


def test_chromium_sends_its_key_in_a_subprotocol(keyed):
    url = f"{keyed.url.replace('http', 'ws')}/v1/realtime"
    with sync_playwright() as playwright, launch(playwright) as browser:
        page = browser.new_page()
        page.goto(f"{keyed.url}/health")
        events = page.evaluate(_IN_A_PAGE, [url, KEY, response(REPLY)])
    assert np.array_equal(from_pcm(audio_of(map(checked, events))), directly(keyed, REPLY))
