"""A host's models as its supervisor publishes them, and what they mean for each worker."""

import math
from dataclasses import dataclass

from msgspec import Struct

from mynah_cluster.engines.seam import PreparedModel
from mynah_cluster.wire.messages import Offer, Offers

# For which a model is kept for streams that may come back to it, once it is not a worker's own.
# A text stream may wait for its next sentence for --client-timeout, which is 60 s by default.
STANDBY_SECONDS = 75.0


class SizedModel(Struct, frozen=True):
    """A prepared model, and the bytes that it counts against a worker's budget."""

    prepared: PreparedModel
    size: int

    @property
    def key(self) -> str:
        return Offer(self.prepared.card).key


@dataclass(frozen=True)
class Assignment:
    """The models that one worker may load."""

    models: dict[str, PreparedModel]  # by the keys of the offers
    offers: Offers
    first: str  # the one that it loads at once

    @property
    def is_pinned(self) -> bool:
        """Whether `first` is its only model, apart from those on standby."""
        return sum(not offer.is_standby for offer in self.offers.models) == 1


class HostModels(Struct, frozen=True):
    """The models of all of a host's workers."""

    models: tuple[SizedModel, ...]  # the default first
    withdrawn: tuple[SizedModel, ...]  # by reloads; streams that had begun may still need them
    workers: int
    budget: float  # in bytes, of each worker
    revision: int = 0

    @property
    def are_on_demand(self) -> bool:
        return len(self.models) > self.workers

    def assignment(self, worker: int) -> Assignment:
        """Give a worker every model, or if there are enough workers, one model in turn."""
        first = self.models[worker % len(self.models)]
        own = self.models if self.are_on_demand else (first,)
        standby = [each for each in (*self.models, *self.withdrawn) if each not in own]
        offers = Offers(
            (
                *(Offer(each.prepared.card, each.size) for each in own),
                *(Offer(each.prepared.card, each.size, is_standby=True) for each in standby),
            ),
            lineup=tuple(each.prepared.card.name for each in self.models),
            budget=self.budget if self.are_on_demand else math.inf,
            revision=self.revision,
        )
        return Assignment({each.key: each.prepared for each in (*own, *standby)}, offers, first.key)
