"""Measure each protocol's first audio against /v1/audio/speech, on one idle worker.

python -m benchmarks.protocols MODEL [TRIALS]
"""

import http.client
import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import partial

from tests.support import elevenlabs
from tests.support.cluster import Cluster, serve
from tests.support.dictating import websocket
from tests.support.realtime import audio_of, checked, response

SENTENCE = "The next train leaves from the second platform."
REPLY = ["Sure.", SENTENCE, "It stops twice.", "Please have your ticket ready before you board."]
TARGET_MS = 10
_BYTES_PER_SECOND = 48_000
_OURS, _CARTESIA = {"input": SENTENCE, "response_format": "pcm"}, {"transcript": SENTENCE}
_HAS_AUDIO = re.compile(rb'"(audio|audio_base64|data)": ?"[^"]')

# Ask for SENTENCE on an open connection. Yield at its first audio, and then read it to its end.
Trial = Callable[[], Iterator[None]]


@contextmanager
def over_http(path: str, body: object, cluster: Cluster) -> Iterator[Trial]:
    def trial() -> Iterator[None]:
        client.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        reply = client.getresponse()
        assert reply.status == 200, reply.read()
        if reply.headers["Content-Type"].startswith("audio/"):
            reply.read(46)  # a sample, after any WAV header
        else:
            next(line for line in reply if _HAS_AUDIO.search(line))
        yield
        reply.read()

    with closing(http.client.HTTPConnection(cluster.url.removeprefix("http://"))) as client:
        yield trial


@contextmanager
def elevenlabs_websocket(cluster: Cluster) -> Iterator[Trial]:
    def trial() -> Iterator[None]:
        ws.send(SENTENCE, "c", close_context=True)
        assert ws.receive()["audio"]
        yield
        ws.until_final("c")

    with elevenlabs.connect(cluster) as ws:
        yield trial


@contextmanager
def cartesia_websocket(cluster: Cluster) -> Iterator[Trial]:
    def trial() -> Iterator[None]:
        ws.send("c", SENTENCE)
        ws.until("chunk")
        yield
        ws.until("done")

    with websocket(cluster) as ws:
        yield trial


@contextmanager
def openai_realtime(cluster: Cluster) -> Iterator[Trial]:
    def read_until(kind: str) -> None:
        while (event := ws.receive())["type"] != kind:
            assert event["type"] not in ("error", "response.done"), event

    def trial() -> Iterator[None]:
        ws.connection.send(_response_create(SENTENCE))
        read_until("response.output_audio.delta")
        yield
        read_until("response.done")

    with websocket(cluster, "/v1/realtime") as ws:
        yield trial


# The first is the one that the others are compared with.
PROTOCOLS: dict[str, Callable[[Cluster], AbstractContextManager[Trial]]] = {
    "/v1/audio/speech": partial(over_http, "/v1/audio/speech", _OURS),
    "the same, as events with word times": partial(
        over_http, "/v1/audio/speech", _OURS | {"stream_format": "sse", "timestamps": True}
    ),
    "/dev/captioned_speech": partial(over_http, "/dev/captioned_speech", _OURS),
    "Cartesia, /tts/bytes": partial(
        over_http, "/tts/bytes", _CARTESIA | {"output_format": {"container": "wav"}}
    ),
    "Cartesia, /tts/sse": partial(over_http, "/tts/sse", _CARTESIA),
    "Cartesia, WebSocket": cartesia_websocket,
    "ElevenLabs, /stream": partial(
        over_http, "/v1/text-to-speech/0/stream?output_format=pcm_24000", {"text": SENTENCE}
    ),
    "ElevenLabs, /stream/with-timestamps": partial(
        over_http,
        "/v1/text-to-speech/0/stream/with-timestamps?output_format=pcm_24000",
        {"text": SENTENCE},
    ),
    "ElevenLabs, WebSocket": elevenlabs_websocket,
    "OpenAI Realtime": openai_realtime,
}


def first_audio(cluster: Cluster, rounds: int) -> None:
    """Give each protocol one trial a round. A different one begins each round."""
    names = list(PROTOCOLS)
    delays: dict[str, list[float]] = {name: [] for name in names}
    with ExitStack() as stack:
        trials = {name: stack.enter_context(PROTOCOLS[name](cluster)) for name in names}
        for trial in trials.values():  # to connect and warm up
            _milliseconds(trial)
        for number in range(rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                delays[name].append(_milliseconds(trials[name]))
    print(f"First audio in {rounds} rounds, and its median difference from {names[0]} in a round")
    for name, own in delays.items():
        more = statistics.median(a - b for a, b in zip(own, delays[names[0]], strict=True))
        print(
            f"  {name}: median {statistics.median(own):.1f} ms, longest {max(own):.1f} ms, "
            f"{more:+.1f} ms{'' if more <= TARGET_MS else f', over the target of {TARGET_MS}'}"
        )


def realtime_gaps(cluster: Cluster, rounds: int) -> None:
    """Send a reply's sentences at once, as Pipecat does, to a player with no buffer of its own."""
    margins = []
    with websocket(cluster, "/v1/realtime") as ws:
        for _ in range(rounds):
            for sentence in REPLY:
                ws.connection.send(_response_create(sentence))
            ended, runs_out_at, playing = 0, 0.0, None
            while ended < len(REPLY):
                event, now = checked(ws.receive()), time.monotonic()
                assert event.type != "error", event
                ended += event.type == "response.done"
                if audio := audio_of([event]):
                    if playing not in (None, event.response_id):
                        margins.append(1000 * (runs_out_at - now))
                    runs_out_at = max(runs_out_at, now) + len(audio) / _BYTES_PER_SECOND
                    playing = event.response_id
    print("OpenAI Realtime: the audio that a listener still holds when the next sentence's begins")
    gaps = sum(margin < 0 for margin in margins)
    print(f"  least {min(margins):.0f} ms; {gaps} gaps in {len(margins)} changes of sentence")


def _response_create(text: str) -> str:
    """It names a voice, as Pipecat's does, which costs a look-up in the voice store."""
    return json.dumps({"type": "response.create", "response": response(text, voice="marin")})


def _milliseconds(trial: Trial) -> float:
    start = time.monotonic()
    (first_audio_at,) = (time.monotonic() for _ in trial())
    return 1000 * (first_audio_at - start)


def main(model: str, rounds: int) -> None:
    with serve("--model", model, "--workers", 1) as cluster:
        first_audio(cluster, rounds)
        realtime_gaps(cluster, max(1, rounds // 6))


if __name__ == "__main__":
    main(sys.argv[1], int([*sys.argv, "30"][2]))
