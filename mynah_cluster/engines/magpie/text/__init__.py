"""Convert text to the ids of NeMo's tokenizers, for every language of the archive.

`prepare` compiles the archive's dictionaries into the cache, once. A worker's `FrontEnd` looks
words up there, so the host holds each dictionary once, and only the pages that are used.
"""

from mynah_cluster.engines.magpie.text.front_end import FrontEnd, ipa_symbols
from mynah_cluster.engines.magpie.text.languages import MAX_TOKENS
from mynah_cluster.engines.magpie.text.preparation import prepare
from mynah_cluster.engines.magpie.text.settings import TextSettings

__all__ = ["MAX_TOKENS", "FrontEnd", "TextSettings", "ipa_symbols", "prepare"]
