"""What the operator decides about the front door."""

from typing import Literal

from msgspec import Struct

from mynah_cluster.voices import samples, store
from mynah_cluster.voices.resolve import Aliases

PublicLists = Literal["presets", "all"]


class AccessRules(Struct, frozen=True, kw_only=True):
    keys: tuple[str, ...] = ()  # with none, everything is open
    public_lists: PublicLists | None = None  # which voices may be listed without a key
    origins: tuple[str, ...] = ()  # the web pages that may call us, or "*"


class Policy(Struct, frozen=True, kw_only=True):
    data_dir: str | None = None  # None is the user's own
    access: AccessRules = AccessRules()
    aliases: Aliases = Aliases()
    pronunciations: dict[str, str] = {}
    segment_pause: float = 0.0
    clone_seconds: float = samples.DEFAULT_SECONDS
    max_voices: int = store.DEFAULT_MAX_VOICES
    client_timeout: float = 60.0
    quiet: bool = False
    log_text: bool = False
