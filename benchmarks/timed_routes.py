"""Measure the time to first audio of Cartesia's routes and the timed ones, against the plain route.

python -m benchmarks.timed_routes MODEL [TRIALS]
"""

import http.client
import json
import re
import statistics
import sys
import time
from contextlib import closing

from tests.support.cluster import serve

TEXT = "The next train leaves from the second platform. It stops at every station."
_OURS = {"input": TEXT, "response_format": "pcm"}
_CARTESIA = {"transcript": TEXT}
CASES = {
    "/v1/audio/speech": _OURS,
    "/v1/audio/speech events": _OURS | {"stream_format": "sse"},
    "/v1/audio/speech timed": _OURS | {"stream_format": "sse", "timestamps": True},
    "/dev/captioned_speech": _OURS,
    "/tts/bytes wav": _CARTESIA | {"output_format": {"container": "wav"}},
    "/tts/sse": _CARTESIA,
    "/tts/sse timed": _CARTESIA | {"add_timestamps": True},
}
_HAS_AUDIO = re.compile(rb'"(audio|data)": "[^"]')


def first_audio(client: http.client.HTTPConnection, case: str) -> float:
    start = time.monotonic()
    client.request("POST", case.split()[0], json.dumps(CASES[case]))
    response = client.getresponse()
    assert response.status == 200, response.read()
    if response.headers["Content-Type"].startswith("audio/"):
        response.read(46)  # a sample, after any WAV header
    else:
        next(line for line in response if _HAS_AUDIO.search(line))
    delay = time.monotonic() - start
    response.read()
    return delay


def main(model: str, trials: str = "30") -> None:
    with serve("--model", model, "--workers", 1) as cluster:
        host = cluster.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(host)) as client:
            rounds = [[first_audio(client, case) for case in CASES] for _ in range(int(trials))]
    medians = [1000 * statistics.median(delays) for delays in zip(*rounds, strict=True)]
    for case, median in zip(CASES, medians, strict=True):
        print(f"{case:26} {median:7.1f} ms  {median - medians[0]:+6.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
