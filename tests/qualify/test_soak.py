"""Locust itself, against a server with planted faults. Its margins are far above the noise."""

import json
import subprocess
import sys
from contextlib import suppress

import pytest
import requests

from mynah_cluster import shipped
from mynah_cluster.errors import ConfigError
from mynah_cluster.qualify import bank, target
from mynah_cluster.qualify.soak import Soak, free_port, run
from mynah_cluster.qualify.verdict import Verdict
from tests.support.cluster import eventually, mynah, one_error, serve
from tests.support.planted_server import planted_server

LOCUST = [sys.executable, "-m", "locust", "-f", shipped.folder("loadtest") / "locustfile.py"]


def soak(url, folder, *more, env=None):
    flags = "--url", url, "--streams", 2, "--seconds", 3, "--warm-up", 0, *more
    result = mynah("soak", *flags, cwd=folder, env=env)
    assert b"Traceback" not in result.stderr, result.stderr.decode()
    report = json.loads((folder / "soak.json").read_text())
    assert report["verdict"] in result.stdout.decode()
    assert report["verdict"] in (folder / "soak.html").read_text()
    return result.returncode, report


def missed(report):
    """A busy test machine may make the generator late. That is reported, and is not at issue."""
    return {g["name"] for g in report["gates"] if not g["holds"] and "late" not in g["name"]}


def test_another_server_over_several_processes(tmp_path):
    with planted_server() as server:
        flags = "--processes", 2, "--voice", "nova"
        code, report = soak(f"{server.url}/v1", tmp_path, *flags, env={"MYNAH_API_KEY": "k"})
    assert missed(report) == set()
    assert (code, report["verdict"]) in {(0, "GOOD"), (3, "INCONCLUSIVE")}
    assert (report["streams"], report["bank"]) == (2, bank.HASH)
    seeds = [request["seed"] for request in server.seen]
    assert len(set(seeds)) == len(seeds)
    assert report["figures"]["requests"] > max(seed for seed in seeds if seed < 1_000_000) + 1
    first = next(request for request in server.seen if request["seed"] == 0)
    assert (first["input"], first["voice"], first["key"]) == (bank.TEXTS[0], "nova", "Bearer k")


def test_planted_stalls_are_counted(tmp_path):
    with planted_server("stall") as server:
        code, report = soak(server.url, tmp_path)
    assert code != 0
    assert "requests that stall at 500 ms" in missed(report)
    assert 0 < report["figures"]["stalls_at_500"] < report["figures"]["requests"]
    assert report["figures"]["longest_gap_ms"] > 1000
    # The wait is 1.2 s or more, and 3 s of audio follow the first chunk, all of which is 0.55 s.
    assert report["figures"]["rtf_p95"] >= 0.38


def test_a_trial_that_can_no_longer_be_good_ends_early():
    with planted_server("stall") as server:
        report = run(Soak(server.url, streams=4, seconds=600, warm_up=0, fail_fast=True))
    assert report.figures.seconds < 600
    assert report.figures.stalls_at_500 > 0
    assert report.verdict is not Verdict.GOOD
    assert all(gate.holds for gate in report.gates if "cut from" in gate.name)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("truncation", "the stream was cut short"),
        ("refusal", "HTTP 503"),
        ("a page", "the body is text/html, not pcm or wav"),
    ],
)
def test_a_failed_request_makes_it_not_streamable(tmp_path, fault, cause):
    with planted_server(fault) as server:
        code, report = soak(server.url, tmp_path)
    assert (code, list(report["failures"])) == (2, [cause])


def test_a_report_names_our_model_and_a_wrong_setting_gets_no_verdict(
    tmp_path, pocket_folder, monkeypatch
):
    key = {"MYNAH_API_KEY": "right"}
    with serve("--model", pocket_folder, "--workers", 1, env=key) as cluster:
        _, report = soak(cluster.url, tmp_path, "--model", "tts-1", env=key)
        keyless = mynah("soak", "--streams", 1, "--url", cluster.url, cwd=tmp_path)
        assert "needs an API key; put it in MYNAH_API_KEY" in one_error(keyless, 78)
        for given, path, model, voices, why in [
            ("wrong", "", None, [], "refuses the key"),
            ("r\u00efght", "", None, [], "must be one line of ASCII"),
            ("right", "", "nope", [], "HTTP 404.*nope"),
            ("right", "", None, [report["subject"]["voices"][0], "nope"], "HTTP 4.*nope"),
            ("right", "/api", None, [], "no route"),
        ]:
            monkeypatch.setenv("MYNAH_API_KEY", given)
            with pytest.raises(ConfigError, match=why):
                target.check(cluster.url + path, model, voices)
    gone = mynah("soak", "--streams", 1, "--url", cluster.url, cwd=tmp_path)
    assert f"cannot reach {cluster.url}: Connection refused" in one_error(gone, 3)
    assert report["failures"] == {}
    assert report["figures"]["throughput"] > 0
    expected = {"model": "pocket/stand-in", "weights": "stand-in", "precision": "int8"}
    assert report["subject"].items() >= expected.items()


@pytest.mark.parametrize("url", ["localhost:80800", "ws://localhost", "http://"])
def test_a_mistyped_url(url):
    assert "--url must" in one_error(mynah("soak", "--streams", 1, "--url", url), 78)


def test_plain_locust(tmp_path):
    with planted_server("truncation") as server:
        flags = "--headless", "--host", server.url, "--run-time", "2", "--warm-up", "0"
        result = subprocess.run([*LOCUST, *flags], capture_output=True, cwd=tmp_path, timeout=120)
    assert (result.returncode, b"NOT STREAMABLE" in result.stdout) == (2, True)


def test_locusts_web_page(tmp_path):
    port = free_port()

    def verdict():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{port}/verdict", timeout=30).text

    command = [*LOCUST, "--web-host", "127.0.0.1", "--web-port", str(port), "--warm-up", "0"]
    with planted_server("refusal") as server, subprocess.Popen(command, cwd=tmp_path) as locust:
        try:
            assert "No soak" in eventually(verdict)
            form = {"user_count": 1, "spawn_rate": 1, "host": server.url}
            requests.post(f"http://127.0.0.1:{port}/swarm", form, timeout=30).raise_for_status()
            eventually(lambda: "failed: HTTP 503" in verdict())
        finally:
            locust.kill()
