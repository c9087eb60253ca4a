"""What --zeroconf refuses before it sends anything. tests/faults has the announcement itself."""

import pytest

from mynah_cluster.cli import policy
from mynah_cluster.cluster import discovery
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({}, "--zeroconf needs --wyoming-port"),
        ({"wyoming_port": 0}, "only this host can reach; give --wyoming-host"),
        ({"wyoming_port": 0, "wyoming_host": "localhost"}, "only this host can reach"),
        *(
            ({"wyoming_port": 0, "zeroconf_name": name}, "--zeroconf-name must have 1 to 63 bytes")
            for name in (" ", "tts.lan", "ü" * 32, "a\nb", "\udcff")
        ),
    ],
)
def test_a_port_that_cannot_be_announced_is_a_bad_configuration(settings, why):
    with pytest.raises(ConfigError, match=why):
        policy.listen_for_wyoming(Config(zeroconf=True, **settings))


def test_a_name_that_is_not_announced_gets_a_warning(caplog):
    with policy.listen_for_wyoming(Config(wyoming_port=0, zeroconf_name="kitchen")):
        assert "--zeroconf-name announces nothing without --zeroconf" in caplog.text


def test_the_default_name_is_one_label_for_any_host():
    assert discovery.default_name("tts1.example.org", 10200) == "mynah-tts1-10200"
    for hostname in ("", "my_böx", "a" * 64):
        discovery.check_name(discovery.default_name(hostname, 65535), "the name")
