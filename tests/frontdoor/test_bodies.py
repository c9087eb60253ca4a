import asyncio
import base64
import json
import random
from types import SimpleNamespace

import pytest

from mynah_cluster.frontdoor.http import bodies
from mynah_cluster.wire.messages import Word


async def each(items):
    for item in items:
        yield item


def listed(iterator):
    async def collect():
        return [item async for item in iterator]

    return asyncio.run(collect())


@pytest.mark.parametrize("sizes", [(), (0,), (1,), (1, 1, 1), (44, 0, 1000, 2), (5, 7, 11)])
def test_a_file_in_json_has_the_promised_size_however_its_blocks_fall(sizes):
    blocks = [random.Random(size).randbytes(size) for size in sizes]
    size, body = bodies.in_json(json.dumps({"é": '"}', "audio": ""}), sum(sizes), each(blocks))
    sent = b"".join(listed(body))
    assert len(sent) == size
    assert json.loads(sent) == {"é": '"}', "audio": base64.b64encode(b"".join(blocks)).decode()}


def test_parts_are_short_and_never_empty_and_lose_nothing():
    pieces = [random.Random(0).randbytes(100_000), b"", b"ab", b""]
    words = [Word("word", at, at + 1) for at in range(1001)]
    audio = SimpleNamespace(take_words=iter([words[:1], [], [], words[1:]]).__next__)
    parts = listed(bodies.parts(each(pieces), audio))
    assert b"".join(part.audio for part in parts) == b"".join(pieces)
    assert [word for part in parts for word in part.words] == words
    assert all(0 < len(part.audio) * 4 / 3 + len(part.words) * 100 < 65_536 for part in parts)
