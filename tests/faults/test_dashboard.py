"""The dashboard's queries, on a real Prometheus that scrapes a real server."""

import math
import socket
import subprocess
from contextlib import suppress

import requests
import yaml

from mynah_cluster.host.cleanup import process_group
from tests.support.cluster import eventually, serve
from tests.support.dashboard import QUERIES, filled_in


def test_every_panel_gets_numbers(tool, pocket_folder, tmp_path):
    prometheus = tool("prometheus", "prometheus")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def values(query, **variables):
        asked = {"query": filled_in(query, **variables)}
        reply = requests.get(f"http://{address}/api/v1/query", asked, timeout=60).json()
        assert reply["status"] == "success", (query, reply)
        return [float(series["value"][1]) for series in reply["data"]["result"]]

    def has_scraped(times):
        with suppress(requests.RequestException):  # it is still starting
            return sum(values("count_over_time(mynah_capacity[5m])")) >= times

    (keys := tmp_path / "keys").write_text("key name=ann streams=1")
    with serve("--model", pocket_folder, "--workers", 1, "--api-key-file", keys) as cluster:
        cluster.headers = {"X-API-Key": "key"}
        targets = [{"targets": [cluster.url.removeprefix("http://")]}]
        job = {"job_name": "mynah", "scrape_interval": "1s", "static_configs": targets}
        job["authorization"] = {"credentials": "key"}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
        command = [prometheus, "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={address}")
        with process_group(command, cwd=tmp_path, stderr=subprocess.DEVNULL):
            eventually(lambda: has_scraped(2))
            for _ in range(3):
                cluster.pcm("The next train leaves from the second platform.", stream=True)
            eventually(lambda: values("mynah_responses_total") == [3])
            # A key's series begin with its first use, and a rate needs two scrapes.
            eventually(lambda: max(values("count_over_time(mynah_key_streams[5m])"), default=0) > 1)
            found = {panel: values(query) for panel, query in QUERIES.items()}
            assert values(QUERIES["Responses", "A"], model="another") == []

    assert [p for p, each in found.items() if not (each and all(map(math.isfinite, each)))] == []
    assert found["Cells down", "A"] == [0]
    assert found["Workers", "A"] == found["Batch width", "A"] == [1]
    assert found["Responses", "A"][0] > 0
