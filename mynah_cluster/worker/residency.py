"""Which of a worker's models are loaded, and the one load or unload that is under way."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from mynah_cluster.catalog import ModelCard
from mynah_cluster.engines.seam import AnyEngine, PreparedModel
from mynah_cluster.errors import CacheMissing, MynahError, first_line
from mynah_cluster.wire.messages import Offer
from mynah_cluster.worker import eviction, loading
from mynah_cluster.worker.assignment import STANDBY_SECONDS, Assignment
from mynah_cluster.worker.replica import Replica

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 5.0, 300.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loader:
    """How a worker turns a model into a replica."""

    load: Callable[[PreparedModel, int], loading.Work]  # given the model's size
    replica: Callable[[AnyEngine], Replica]
    executor: Executor
    on_missing: Callable[[str], None]  # given the key of a model whose converted files have gone


class _Failure(NamedTuple):
    """A model's last failed load."""

    delay: float
    retry_at: float


class Residency:
    """The loaded replicas, by the keys of their offers. Their sizes stay within the budget."""

    def __init__(self, assignment: Assignment, loader: Loader) -> None:
        self.replicas: dict[str, Replica] = {}
        self.failed: dict[str, _Failure] = {}
        self.usage: defaultdict[str, eviction.Usage] = defaultdict(eviction.Usage)
        self.job: loading.Job | None = None
        self.loading: str | None = None  # the job's model, unless it unloads
        self._loader = loader
        self._began = 0.0
        self._busy_at: dict[str, float] = {}
        self._sizes: dict[str, int] = {}
        self.names: dict[str, str] = {}
        self.assign(assignment)

    def assign(self, assignment: Assignment) -> None:
        """Take new models. Those that had failed are tried again at once."""
        self.assignment = assignment
        self._sizes |= {offer.key: offer.size for offer in assignment.offers.models}
        self.names |= {offer.key: offer.card.name for offer in assignment.offers.models}
        self._own = {offer.key for offer in assignment.offers.models if not offer.is_standby}
        self._preloads = [assignment.first]
        self.failed = {key: _Failure(0, -math.inf) for key in self.failed if key in self._own}

    def adopt(self, card: ModelCard, replica: Replica) -> None:
        """Take over the replica, with its streams, of a worker that has had only one model."""
        key = Offer(card).key
        self.replicas[key], self.names[key] = replica, card.name

    def preload(self, key: str) -> None:
        """Load a model when there is no other to load, if that then unloads nothing."""
        if key in self._own and key not in (*self._preloads, *self.failed):
            self._preloads.append(key)

    def start_job(self, wanted: Iterable[str], now: float) -> None:
        """Start to load, or to make room for, the first wanted model that can fit. Else tidy up."""
        in_use = {key for key, replica in self.replicas.items() if not replica.is_empty}
        self._busy_at |= dict.fromkeys(in_use, now)
        budget = self.assignment.offers.budget
        # A standby model is tried again only for a stream, as a removed one may have been deleted.
        self.failed = {k: x for k, x in self.failed.items() if k in self._own or x.retry_at > now}
        due = [key for key, failure in self.failed.items() if failure.retry_at <= now]
        pinned = [self.assignment.first] if self.assignment.is_pinned else []
        for key in (*wanted, *due, *(each for each in pinned if each not in self.failed)):
            if key not in self.replicas:
                unwanted = self._to_unload(in_use, budget - self._sizes[key], now)
                if unwanted is not None:
                    return self._unload(unwanted) if unwanted else self._load(key, now)
        if unwanted := self._stale(in_use, now) or self._over_budget(in_use, now):
            return self._unload(unwanted)
        while self._preloads:
            key = self._preloads.pop(0)
            is_absent = key not in self.replicas and key not in self.failed
            if is_absent and self._to_unload(in_use, budget - self._sizes[key], now) == []:
                return self._load(key, now)
        return None

    def advance(self, held: float, now: float) -> str | None:
        """Go on with the job. Returns a model's key once it has loaded, or has failed to."""
        if (job := self.job) is None or not job.advance(held, now):
            return None
        key, self.job, self.loading = self.loading, None, None
        if key is not None and job.engine:
            self.replicas[key], self._busy_at[key] = self._loader.replica(job.engine), now
            self.failed.pop(key, None)
            log.info("loaded %s in %.2f s", self.names[key], now - self._began)
        elif key is not None and job.error:
            self._note_failure(key, job.error, now)
        return key

    def _to_unload(self, in_use: Collection[str], room: float, now: float) -> list[str] | None:
        loaded = {key: self._sizes.get(key, 0) for key in self.replicas}
        return eviction.to_unload(loaded, in_use, self.usage, room, now)

    def _stale(self, in_use: Collection[str], now: float) -> list[str]:
        idle = (key for key in self.replicas if key not in in_use and key not in self._own)
        return [key for key in idle if now - self._busy_at.setdefault(key, now) > STANDBY_SECONDS]

    def _over_budget(self, in_use: Collection[str], now: float) -> list[str] | None:
        """A reload may have lowered the budget."""
        budget = self.assignment.offers.budget
        return self._to_unload(in_use, budget, now) if len(self.replicas) > 1 else None

    def _unload(self, keys: list[str]) -> None:
        log.info("unloading %s", ", ".join(self.names[key] for key in keys))
        work = loading.unload([self.replicas.pop(key) for key in keys])
        self.job = loading.Job(work, self._loader.executor)

    def _load(self, key: str, now: float) -> None:
        work = self._loader.load(self.assignment.models[key], self._sizes[key])
        self.job, self.loading, self._began = loading.Job(work, self._loader.executor), key, now

    def _note_failure(self, key: str, error: BaseException, now: float) -> None:
        earlier = self.failed[key].delay if key in self.failed else 0
        delay = min(max(_FIRST_RETRY_SECONDS, 2 * earlier), _LONGEST_RETRY_SECONDS)
        self.failed[key] = _Failure(delay, now + delay)
        why = f"cannot load {self.names[key]}: {first_line(error)}"
        if isinstance(error, CacheMissing):
            self._loader.on_missing(key)
            why = f"cannot load {self.names[key]}: its converted files have gone"
        elif isinstance(error, MynahError) and self.names[key] in str(error):
            why = str(error)
        log.error("%s", f"{why}; trying again in {delay:g} s" if key in self._own else why)
