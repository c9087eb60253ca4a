"""The router's list of workers: their models, their load, and which takes the next request."""

import logging
import math
from collections import Counter
from collections.abc import Iterable, Sequence

from mynah_cluster.catalog import ModelCard
from mynah_cluster.router import placement
from mynah_cluster.router.lineup import Lineup
from mynah_cluster.router.placement import Candidate
from mynah_cluster.router.worker import Location
from mynah_cluster.router.worker import Peer as Peer
from mynah_cluster.router.worker import Worker as Worker
from mynah_cluster.wire.messages import Catalog, Offers, Ping

GONE_SECONDS = 10.0  # without a worker; a restart takes less
# The front door reads a request by these fields of one card, whichever worker then runs it.
_SHARED_FIELDS = (
    *("voices", "sample_rate", "default_voice", "languages", "missing_extras", "parameters"),
    *("mixes_voices", "own_speeds", "clones_from", "needs_transcript", "has_events"),
)

log = logging.getLogger(__name__)


class WorkerRegistry:
    """The connected workers, and the card of every model that has been offered."""

    def __init__(self, lineup: Iterable[str] = ()) -> None:
        self.workers: dict[Peer, Worker] = {}
        self._lineup = Lineup(lineup)
        self._withdrawn: set[str] = set()
        self._offered: dict[tuple[str, str | None], list[Candidate]] = {}  # a cache
        self._placements = 0
        self._last_served: dict[str, float] = {}
        self.gone: set[str] = set()  # models that have had no worker for GONE_SECONDS

    @property
    def catalog(self) -> Catalog:
        cards = self._lineup.cards
        return Catalog(
            tuple(card for card in cards.values() if card),
            starting=tuple(model for model, card in cards.items() if not card),
            has_default=next(iter(cards.values()), None) is not None,
            gone=tuple(sorted(self.gone)),
            withdrawn=tuple(sorted(self._withdrawn - cards.keys())),
        )

    @property
    def capacity(self) -> int:
        """The streams that the present workers can hold, so a loss does not overload the rest."""
        return _capacity_of(self._serving())

    def serves(self, model: str) -> bool:
        return model in self._lineup.cards or model in self._withdrawn

    def conflict(self, card: ModelCard, but: Worker | None = None) -> str | None:
        """Return why a card is refused, if it is: a model's workers must read a request alike."""
        for worker, offer in self.candidates(card.name):
            if worker is but or worker.models.has_withdrawn(card.name):
                continue
            if names := [f for f in _SHARED_FIELDS if getattr(offer.card, f) != getattr(card, f)]:
                listed = " and ".join(names).replace("_", " ")
                return f"{card.name} has other {listed} on {worker.hello.host}"
        return None

    def refusal(self, worker: Worker) -> str | None:
        """Return why a worker may not join, if there is a reason."""
        cards = (worker.models.latest(name).card for name in worker.models.own)
        return next(filter(None, map(self.conflict, cards)), None)

    def add(self, worker: Worker) -> None:
        self.workers[worker.peer] = worker
        self._take_offers(worker, is_reloaded=worker.models.offers.revision > 0)

    def change_offers(self, worker: Worker, offers: Offers) -> None:
        """Take a worker's models after a reload. Its streams go on, whatever they use."""
        is_reloaded = offers.revision != worker.models.offers.revision
        worker.models.is_on_demand = True
        worker.models.update(offers)
        self._take_offers(worker, is_reloaded)

    def note_loads(self, worker: Worker, ping: Ping) -> None:
        worker.models.loaded, worker.models.failed = ping.loaded, ping.failed
        self._offered.clear()

    def fix_lineup(self, models: Iterable[str]) -> None:
        """Take the router's own list of models after a reload."""
        before = self._lineup.fixed
        self._lineup.fix(models)
        self._forget(each for each in before if each in self._withdrawn or not self._card(each))

    def note_absences(self, requested: Iterable[str], now: float) -> set[str]:
        """Update `gone`, and return the models that are new to it."""
        for model in requested:  # a front door may know a model from before this router started
            self._last_served.setdefault(model, now)
        offered = [(name, each) for each in self.workers.values() for name in each.models.names]
        # If each of a model's workers has failed to load it, there is nothing to wait for.
        for models in (each.models for each in self.workers.values() if each.models.failed):
            self._last_served |= dict.fromkeys(models.names_of(models.failed), -math.inf)
        self._last_served |= {name: now for name, each in offered if each.models.offer_for(name)}
        absent = {model for model, seen in self._last_served.items() if now - seen > GONE_SECONDS}
        new, self.gone = absent - self.gone, absent
        return new

    def remove(self, peer: Peer) -> Worker | None:
        if worker := self.workers.pop(peer, None):
            self._settle(worker.models.names)
        return worker

    def candidates(self, model: str, requires: str | None = None) -> Sequence[Candidate]:
        """Return the workers that can run a request. Standby offers count only if no other does."""
        if not (offered := self._offered.get((model, requires), [])):
            offers = ((w, w.models.offer_for(model, requires)) for w in self.workers.values())
            if offered := [Candidate(worker, offer) for worker, offer in offers if offer]:
                self._offered[model, requires] = offered
        found = [each for each in offered if not each.worker.is_retiring]
        return [each for each in found if not each.offer.is_standby] or found

    def capacity_for(self, model: str, requires: str | None) -> int:
        return _capacity_of(each.worker for each in self.candidates(model, requires))

    def free_slots(self, model: str, requires: str | None) -> int:
        return _free_slots(self.candidates(model, requires))

    def choose(
        self, candidates: Sequence[Candidate], now: float, has_begun: bool = False
    ) -> Candidate | None:
        """Return the candidate for a request, or None if all are full."""
        if _free_slots(candidates) <= 0:
            return None
        inherited: Counter[Location] = Counter(
            w.location for w in self.workers.values() if w.is_retiring for _ in w.streams
        )
        return placement.best(candidates, inherited, now, has_begun)

    def least_loaded(self, model: str, requires: str | None, now: float) -> Worker | None:
        """Return the worker for a new request, or None if every suitable one is full."""
        chosen = self.choose(self.candidates(model, requires), now)
        return chosen.worker if chosen else None

    def place(self, stream: str, worker: Worker) -> None:
        worker.streams.add(stream)
        worker.last_placement = self._placements = self._placements + 1

    def _take_offers(self, worker: Worker, is_reloaded: bool) -> None:
        self._offered.clear()
        models, lineup = worker.models, worker.models.offers.lineup
        withdrawn = list(filter(models.has_withdrawn, models.names))
        self._withdrawn.update(withdrawn)
        self._lineup.add([*lineup, *models.own])
        if is_reloaded:
            self._lineup.reorder(lineup, withdrawn)
        self._forget(withdrawn)
        for name in models.names:
            self._last_served[name] = worker.heard_at
            self.gone.discard(name)
            if why := self._conflict_on(worker, name):
                models.held_back.add(name)
                log.warning("%s; worker %d holds it back while that is so", why, worker.hello.pid)
        self._settle(models.names)

    def _conflict_on(self, worker: Worker, model: str) -> str | None:
        if worker.models.has_withdrawn(model):
            return None
        return self.conflict(worker.models.latest(model).card, but=worker)

    def _settle(self, models: Iterable[str]) -> None:
        """Release the offers that no longer conflict, and publish the cards that are served."""
        self._offered.clear()
        for name in models:
            for worker in self.workers.values():
                if name in worker.models.held_back and not self._conflict_on(worker, name):
                    worker.models.held_back.remove(name)
                    self._offered.clear()
            if name in self._lineup.cards and (candidates := self.candidates(name)):
                self._lineup.cards[name] = candidates[-1].offer.card

    def _forget(self, models: Iterable[str]) -> None:
        """Take these models out of the catalog, unless a connected worker still lists them."""
        listed = {name for each in self.workers.values() for name in each.models.offers.lineup}
        self._lineup.forget([model for model in models if model not in listed])

    def _card(self, model: str) -> ModelCard | None:
        return self._lineup.cards.get(model)

    def _serving(self) -> Sequence[Worker]:
        return [worker for worker in self.workers.values() if not worker.is_retiring]


def _free_slots(candidates: Sequence[Candidate]) -> int:
    workers = [each.worker for each in candidates]
    return _capacity_of(workers) - sum(worker.taken for worker in workers)


def _capacity_of(workers: Iterable[Worker]) -> int:
    """Sum the capacities. A share belongs to CPUs, so a worker and its replacement count once."""
    shares = {each.location if each.hello.share else each.peer: each.capacity for each in workers}
    return math.ceil(round(sum(shares.values()), 6))
