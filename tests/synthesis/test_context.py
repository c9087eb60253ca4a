"""What a context tells the router between its orders."""

import asyncio
from types import SimpleNamespace

import pytest

from mynah_cluster.config.policy import Policy
from mynah_cluster.synthesis.context import Context
from mynah_cluster.synthesis.request import parse_settings
from mynah_cluster.synthesis.service import SpeechService
from mynah_cluster.voices.resolve import Speaker
from mynah_cluster.wire.messages import Cancel, Speak
from mynah_cluster.worker.local_link import LocalLink
from tests.support.fake_engine import FakeEngine, card


class Router(LocalLink):
    """Records the requests and the cancels."""

    def __init__(self):
        super().__init__(FakeEngine())
        self.orders, self.cancels = [], asyncio.Queue()

    def send(self, message):
        if isinstance(message, Speak):
            self.orders.append(message)
        elif isinstance(message, Cancel):
            self.cancels.put_nowait(message.stream)
        return super().send(message)


def start_context(text, audio):
    router, wanted = Router(), parse_settings({}, stream=True)
    service, sink = SpeechService(router, None, None, Policy()), SimpleNamespace(audio=audio)
    context = Context(service, wanted, Speaker(card(), 0), sink, {"request_id": "r"})
    context.push(text)
    return router, asyncio.create_task(router.run(context.run()))


def test_it_keeps_its_place_while_it_has_text_and_gives_it_up_when_it_waits():
    async def run():
        router, task = start_context("The ferry has left. " * 150, lambda _: asyncio.sleep(0))
        given_up = await router.cancels.get()
        assert not task.done()
        task.cancel()
        return router.orders, given_up

    orders, given_up = asyncio.run(asyncio.wait_for(run(), 30))
    assert len(orders) > 2
    assert given_up == orders[-1].stream
    assert [order.after.place for order in orders[1:]] == [order.stream for order in orders[:-1]]
    assert orders[0].held == 0 < orders[1].held


def test_a_cancel_gives_up_the_place_of_an_order_that_has_ended_unheard():
    async def run():
        stuck = asyncio.Event()
        router, task = start_context(
            "The ferry has left. " * 20, lambda _: stuck.set() or asyncio.Future()
        )
        await stuck.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert router.cancels.get_nowait() == router.orders[0].stream

    asyncio.run(asyncio.wait_for(run(), 30))
