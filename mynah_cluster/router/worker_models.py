"""What the router knows of one worker's models: which it offers, has loaded and is using."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from mynah_cluster.wire.messages import Hello, Offer, Offers


class WorkerModels:
    """A worker's models. One that sent no `Offers` has its card's alone, and always loaded."""

    def __init__(self, hello: Hello) -> None:
        self.is_on_demand = hello.offers is not None
        self.loaded: frozenset[str] = frozenset()  # these three hold the keys of offers
        self.failed: frozenset[str] = frozenset()
        self.in_use: Counter[str] = Counter()  # by streams and by reserved slots
        self.update(hello.offers or Offers((Offer(hello.card),), hello.lineup))
        if not self.is_on_demand:
            self.loaded = frozenset(self._sizes)

    def update(self, offers: Offers) -> None:
        self.offers = offers
        self.held_back: set[str] = set()  # models that other workers serve with another card
        self._sizes = {offer.key: offer.size for offer in offers.models}
        self._by_name: dict[str, list[Offer]] = defaultdict(list)
        for offer in offers.models:
            self._by_name[offer.card.name].append(offer)

    @property
    def names(self) -> Iterable[str]:
        return self._by_name.keys()

    @property
    def own(self) -> list[str]:
        """The models that it is meant to serve, and can."""
        offers = (self.offer_for(name) for name in self._by_name)
        return [offer.card.name for offer in offers if offer and not offer.is_standby]

    @property
    def loaded_names(self) -> list[str]:
        return self.names_of(self.loaded)

    @property
    def free_bytes(self) -> float:
        """The part of the budget that another model could take without one being unloaded."""
        return self.offers.budget - self._bytes_of({*self.loaded, *self.in_use})

    def names_of(self, keys: frozenset[str]) -> list[str]:
        return list(dict.fromkeys(x.card.name for x in self.offers.models if x.key in keys))

    def latest(self, model: str) -> Offer:
        """Return a model's latest offer, even if it is held back or has failed."""
        return self._by_name[model][0]

    def has_withdrawn(self, model: str) -> bool:
        """Whether a reload has taken the model out, so that it is kept only for open streams."""
        return self.latest(model).is_standby and model not in self.offers.lineup

    def offer_for(self, model: str, requires: str | None = None) -> Offer | None:
        """Return the offer that would serve a request, or None if the worker cannot."""
        for offer in self._by_name.get(model, ()):
            if offer.suits(requires):
                is_held_back = model in self.held_back and offer is self.latest(model)
                return None if is_held_back or (self.failed and offer.key in self.failed) else offer
        return None

    def is_warm(self, offer: Offer) -> bool:
        """Whether the model is loaded, or is being loaded for a stream."""
        return not self.is_on_demand or offer.key in self.loaded or offer.key in self.in_use

    def fit_together(self, keys: set[str]) -> bool:
        """Whether these models may be loaded at once. One alone always may."""
        return len(keys) <= 1 or self._bytes_of(keys) <= self.offers.budget

    def has_room_for(self, offer: Offer) -> bool:
        """Whether the model fits, once those that no stream uses have been unloaded."""
        return (
            not self.is_on_demand
            or self.fit_together({offer.key, *self.in_use})
            or offer.key in self.in_use
        )

    def use(self, offer: Offer, count: int = 1) -> None:
        self.in_use[offer.key] += count
        if self.in_use[offer.key] <= 0:
            del self.in_use[offer.key]

    def _bytes_of(self, keys: Iterable[str]) -> int:
        return sum(self._sizes.get(key, 0) for key in keys)
