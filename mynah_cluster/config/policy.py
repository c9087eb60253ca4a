"""The front door's settings, with the files and lists that they name already parsed."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from mynah_cluster.config.settings import FrontDoorConfig
from mynah_cluster.voices.resolve import Aliases

PublicLists = Literal["presets", "all"]


class AccessRules(Struct, frozen=True, kw_only=True):
    """Who may call the front door."""

    keys: tuple[str, ...] = ()  # with none, everything is open
    public_lists: PublicLists | None = None  # which voices may be listed without a key
    origins: tuple[str, ...] = ()  # the sites whose pages may call, or "*"


@dataclass(frozen=True, kw_only=True)
class Policy(FrontDoorConfig):
    """All that the operator decides about the front door."""

    access: AccessRules = field(default_factory=AccessRules, repr=False)  # it holds the API keys
    aliases: Aliases = field(default_factory=Aliases)
    pronunciations: dict[str, str] = field(default_factory=dict)
