"""The Python API: speech in this process, with no server. The samples equal a server's."""

from mynah_cluster.api.async_speech import AsyncSpeech
from mynah_cluster.api.audio import Audio
from mynah_cluster.api.model import Model, Settings, load
from mynah_cluster.api.speech import Speech

__all__ = ["AsyncSpeech", "Audio", "Model", "Settings", "Speech", "load"]
