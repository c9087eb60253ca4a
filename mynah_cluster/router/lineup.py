"""The cell's list of models, in order: the first is the default."""

from collections.abc import Iterable, Sequence

from mynah_cluster.catalog import ModelCard


class Lineup:
    """The models that the router's settings name, then the others as workers named them."""

    def __init__(self, fixed: Iterable[str] = ()) -> None:
        self.fixed = tuple(fixed)
        # Cards outlive their workers, so that requests wait for a restart.
        self.cards: dict[str, ModelCard | None] = dict.fromkeys(self.fixed)

    def add(self, models: Iterable[str]) -> None:
        for model in models:
            self.cards.setdefault(model, None)

    def fix(self, models: Iterable[str]) -> None:
        """Put these models first, in place of those that were fixed before."""
        self.fixed = tuple(models)
        self.cards = {model: self.cards.get(model) for model in (*self.fixed, *self.cards)}

    def reorder(self, models: Sequence[str], withdrawn: Iterable[str]) -> None:
        """Give a host's models the places of its former ones. Other hosts' models keep theirs."""
        moved = [m for m in dict.fromkeys((*models, *withdrawn)) if m in self.cards]
        in_order, places = (m for m in moved if m not in self.fixed), {*moved} - {*self.fixed}
        names = [next(in_order) if model in places else model for model in self.cards]
        self.cards = {model: self.cards[model] for model in names}

    def forget(self, models: Iterable[str]) -> None:
        for model in models:
            if model not in self.fixed:
                self.cards.pop(model, None)
