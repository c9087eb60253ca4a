"""A lease, with a router that is absent, slow or new."""

import asyncio

import pytest

from mynah_cluster.config.policy import Grant
from mynah_cluster.errors import RequestError
from mynah_cluster.frontdoor import leases as module
from mynah_cluster.frontdoor.leases import Lease, Leases
from mynah_cluster.router.quotas import Quotas
from mynah_cluster.wire.messages import Charge, Verdict

ANN = Grant(name="ann", streams=1, characters_per_minute=100)


class Router:
    """The router's accounts, behind a link that can be down or lose its answers."""

    def __init__(self):
        self.quotas, self.leases, self.received = Quotas(), Leases(self.send), []
        self.is_up, self.answers_to_lose = True, 0

    def send(self, message):
        if self.is_up:
            self.received.append(message)
            if not isinstance(message, Charge):
                self.quotas.release(message)
            elif (verdict := self.quotas.charge("door", message, 0)) and self.answers_to_lose:
                self.answers_to_lose -= 1
            else:
                self.leases.on_verdict(verdict)
        return self.is_up

    def open(self, characters, grant=ANN):
        asyncio.run((lease := Lease(self.leases, grant)).charge(characters))
        return lease

    def refusal(self, characters):
        with pytest.raises(RequestError) as caught:
            self.open(characters)
        return caught.value.status, caught.value.code


@pytest.fixture
def router(monkeypatch):
    for name in ("_ANSWER_SECONDS", "_GRACE_SECONDS", "_RETRY_SECONDS"):
        monkeypatch.setattr(module, name, 0.001)
    return Router()


def test_a_key_with_no_name_sends_nothing_and_one_with_no_limit_waits_for_nothing(router):
    router.open(5, Grant()).close()
    assert router.received == []
    router.is_up = False
    router.open(5, Grant(name="ann")).close()


def test_with_no_router_a_new_stream_is_refused_and_an_open_one_goes_on(router, monkeypatch):
    monkeypatch.setattr(module, "_ROUTER_SECONDS", 0.01)
    lease = router.open(10)
    router.is_up = False
    assert router.refusal(10) == (503, "lost")
    asyncio.run(lease.charge(10))


def test_a_lost_answer_costs_neither_a_stream_nor_characters(router):
    router.answers_to_lose = 2
    lease = router.open(60)
    asyncio.run(lease.charge(40))
    with pytest.raises(RequestError, match="100 characters a minute; try again in 60 s"):
        asyncio.run(lease.charge(1))


def test_a_new_router_learns_of_open_streams_alone_and_charges_them_nothing(router):
    router.open(0).close()
    lease = router.open(100)
    router.quotas = Quotas()
    router.leases.renew()
    assert router.refusal(0) == (429, "too_many_streams")
    lease.close()
    asyncio.run(lease.charge(1))  # which must not open it again
    router.open(100)


def test_a_stream_that_ends_just_after_the_next_is_asked_for_makes_room(router):
    async def run():
        asyncio.get_running_loop().call_soon(earlier.close)
        await Lease(router.leases, ANN).charge(1)

    earlier = router.open(1)
    asyncio.run(run())
    assert len(router.leases.open) == 1


def test_a_text_that_no_minute_could_hold_is_not_told_to_wait(router):
    assert router.refusal(101) == (400, "input_too_long")


def test_a_cancel_that_comes_with_the_answer_is_not_lost():
    async def run():
        leases = Leases(lambda message: True)
        charging = asyncio.create_task(Lease(leases, ANN).charge(1))
        await asyncio.sleep(0)
        leases.on_verdict(Verdict(1))
        charging.cancel()
        await charging

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run())
