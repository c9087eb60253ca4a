"""The guard's time limits, which are too long to wait for through a real server."""

import asyncio

from mynah_cluster.frontdoor.middleware.limits import CLEANUP, RequestLimits
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS


def scope():
    return {"type": "http", "headers": [], LOG_FIELDS: {}}


async def never(*_):
    await asyncio.Event().wait()


def test_a_body_that_never_arrives_is_a_408():
    sent = []

    async def send(event):
        sent.append(event)

    asyncio.run(RequestLimits(never, client_timeout=0.01)(scope(), never, send))
    assert sent[0]["status"] == 408


def test_a_client_that_never_reads_is_dropped_and_cleaned_up_after():
    events, cleaned = [{"type": "http.request", "body": b"{}"}], []

    async def receive():
        return events.pop() if events else await never()

    async def app(scope, receive, send):
        scope[CLEANUP].callback(cleaned.append, (await receive())["body"])
        await send({})

    asyncio.run(RequestLimits(app, client_timeout=0.01)(scope(), receive, never))
    assert cleaned == [b"{}"]
