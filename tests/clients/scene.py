"""What the tests of both agent frameworks say, and how they check it."""

import requests

from mynah_cluster.audio.pcm import from_pcm
from tests.support.cluster import eventually

KEY = "a-key-for-tests"
SECOND_VOICE = "en_US-john-medium"
SENTENCE = "The next train to the airport will be at the second platform."
REPLY = "Thank you for calling. Your order will arrive on Monday. Is there anything else?"
# A fault of the server's shows with every seed, and a slip of Piper's or Whisper's does not.
SEEDS = range(4)


def directly(cluster, text=SENTENCE, **fields):
    """The samples that the server gives with no client library in between."""
    response = requests.post(
        f"{cluster.url}/v1/audio/speech",
        json={"input": text, "response_format": "pcm", **fields},
        headers={"Authorization": f"Bearer {KEY}"},
        timeout=600,
    )
    assert response.status_code == 200, response.text
    return from_pcm(response.content)


def cancellations(cluster):
    return cluster.health()["ended"]["cancelled"]


def wait_until_freed(cluster, cancellations_before):
    """A stream that ran to its end would free the row too, but not count as cancelled."""
    eventually(lambda: cancellations(cluster) == cancellations_before + 1)
    eventually(lambda: cluster.active() == [0])
