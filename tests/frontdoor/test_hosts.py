"""--allowed-hosts, from the setting to a request's headers."""

import asyncio
from argparse import ArgumentParser

import pytest

from mynah_cluster.cli import policy
from mynah_cluster.config.flags import add_command_flags
from mynah_cluster.config.settings import Config
from mynah_cluster.errors import ConfigError
from mynah_cluster.frontdoor import asgi
from mynah_cluster.frontdoor.middleware.hosts import AllowedHosts
from mynah_cluster.frontdoor.middleware.tracing import LOG_FIELDS


def allowed(*given):
    return policy.read(Config(allowed_hosts=given)).access.hosts


def status(*headers):
    async def app(scope, receive, send):
        await asgi.answer(send, 200, {})

    async def send(event):
        sent.append(event)

    hosts, sent = allowed("TTS.lan:8080, *.example.org", "küche.lan.", "::1"), []
    pairs = [(name.encode(), value.encode("latin-1")) for name, value in headers]
    asyncio.run(AllowedHosts(app, hosts)({"headers": pairs, LOG_FIELDS: {}}, None, send))
    return sent[0]["status"]


@pytest.mark.parametrize(
    "host",
    [
        *("tts.lan", "Tts.LAN.:443", "a.b.example.org", "xn--kche-0ra.lan"),
        *("localhost:8080", "127.0.0.1:8080", "192.168.1.20", "[::1]:8080", "[fe80::1%eth0]"),
    ],
)
def test_a_listed_name_localhost_and_any_address_are_answered(host):
    assert status(("host", host)) == 200


@pytest.mark.parametrize(
    "host",
    [
        *("other.lan", "tts.lan.other.test", "xtts.lan", "example.org", "notexample.org"),
        *("127.0.0.1.other.test", "localhost.other.test", "tts.lan@other.test", "tts.lan:80:80"),
        *("[tts.lan]", "other.test/.example.org", "é", ".", "tts.lan, other.test"),
    ],
)
def test_any_other_is_refused(host):
    assert status(("host", host)) == 403


def test_a_forwarded_host_can_refuse_a_request_and_cannot_admit_one():
    assert status(("host", "127.0.0.1"), ("x-forwarded-host", "tts.lan, a.example.org")) == 200
    assert status(("host", "127.0.0.1"), ("x-forwarded-host", "tts.lan, other.test")) == 403
    assert status(("host", "other.test"), ("x-forwarded-host", "tts.lan")) == 403
    assert status(("host", "tts.lan"), ("host", "other.test")) == 403


def test_a_health_check_with_no_host_is_answered():
    assert status() == 200


def test_it_is_off_unless_given_and_with_a_star():
    assert allowed() == allowed("tts.lan", "*") == ()


@pytest.mark.parametrize("host", ["https://tts.lan", "tts.lan/", "a b", "", "a.*.lan", "a" * 64])
def test_a_setting_that_is_no_host_is_refused(host):
    with pytest.raises(ConfigError, match="--allowed-hosts must look like"):
        allowed(host)


@pytest.mark.parametrize("flag", ["--al", "--allow", "--allow-no"])
def test_the_abbreviations_of_allow_no_key_still_work(flag):
    add_command_flags(parser := ArgumentParser(), "serve")
    assert parser.parse_args([flag]).allow_no_key is True
    assert parser.parse_args([]).allow_no_key is None
