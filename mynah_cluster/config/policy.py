"""The front door's settings, with the files and lists that they name already parsed."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from mynah_cluster.config.settings import FrontDoorConfig
from mynah_cluster.voices.resolve import Aliases

PublicLists = Literal["presets", "all"]


class Grant(Struct, frozen=True, kw_only=True):
    """What one API key may do. The keys of one name share its limits, and None is no limit."""

    name: str | None = None
    streams: int | None = None
    characters_per_minute: int | None = None
    clone: bool = True  # whether it may add and delete cloned voices


class AccessRules(Struct, frozen=True, kw_only=True):
    """Who may call the front door."""

    keys: tuple[str, ...] = ()  # with none, everything is open
    public_lists: PublicLists | None = None  # which voices may be listed without a key
    origins: tuple[str, ...] = ()  # the sites whose pages may call, or "*"
    grants: dict[str, Grant] = {}  # by key; a key that is not here has no name and every right
    hosts: tuple[str, ...] = ()  # the names that requests may be sent to; with none, any

    def grant_of(self, key: str | None) -> Grant | None:
        """Return what a key may do, or None if it is not valid. This is not in constant time."""
        if key in self.grants:
            return self.grants[key]
        return Grant() if key in self.keys or not self.keys else None

    def __repr__(self) -> str:
        return f"<AccessRules with {len(self.keys)} key(s)>"

    def __hash__(self) -> int:
        return hash((self.keys, self.public_lists, self.origins, self.hosts))


@dataclass(frozen=True, kw_only=True)
class Policy(FrontDoorConfig):
    """All that the operator decides about the front door."""

    access: AccessRules = field(default_factory=AccessRules, repr=False)  # it holds the API keys
    aliases: Aliases = field(default_factory=Aliases)
    pronunciations: dict[str, str] = field(default_factory=dict)
