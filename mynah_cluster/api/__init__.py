"""Speech in this process, with no server. The samples equal a server's."""

from mynah_cluster.api.audio import Audio
from mynah_cluster.api.model import Model, Settings, load
from mynah_cluster.api.speech import Speech

__all__ = ["Audio", "Model", "Settings", "Speech", "load"]
