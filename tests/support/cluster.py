"""Run `mynah` as users do: as a process, on a free loopback port."""

import ctypes
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

from mynah_cluster.host import cpus
from tests.support import cores

MYNAH = [sys.executable, "-m", "mynah_cluster"]
BOOK = "The next train leaves from the second platform. " * 2000
_PR_SET_PDEATHSIG = 1


def mynah(*arguments, env=None, prefix=(), **options):
    """Run a `mynah` command to its end, and capture its output."""
    command = [*prefix, *MYNAH, *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(command, capture_output=True, env=environment, timeout=180, **options)


def one_error(result, code):
    """Check that a command failed with one message and no traceback, and return the message."""
    stderr = result.stderr.decode()
    assert result.returncode == code, stderr
    assert "Traceback" not in stderr
    assert stderr.count("mynah: error: ") == 1, stderr
    return stderr.partition("mynah: error: ")[2]


def refusal(response):
    """Return the status and code of an error response, which must have OpenAI's shape."""
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status_code, error["code"]


def eventually(probe, seconds=60):
    """Poll until `probe` returns a true value, and return it. The limit is not a speed check."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def megabytes(processes):
    """Anonymous memory. USS would also count pages that a fork merely stops sharing."""
    readings = (process.memory_info() for process in processes)
    return [round((each.rss - each.shared) / 2**20, 1) for each in readings]


def running(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(alive, processes))


class Cluster:
    """A running `mynah` server or role: its process, its log and an HTTP client."""

    def __init__(self, process, log_path):
        self.process = process
        self._log_path = log_path
        self.url = None
        self.headers = {}

    @property
    def log(self):
        return self._log_path.read_text()

    def wait_until_ready(self):
        def announced():
            assert self.process.poll() is None, self.log
            return re.search(r"curl (http://\S+)/v1/tts.*\n|ready: (http://[^,]+)?", self.log)

        found = eventually(announced, seconds=180)
        self.url = found[1] or found[2]

    @property
    def wyoming_port(self):
        return int(re.search(r"Wyoming at tcp://\S+:(\d+)", self.log)[1])

    def get(self, path):
        return requests.get(self.url + path, headers=self.headers, timeout=60)

    def post(self, path="/v1/tts", *, lazily=False, timeout=120, **fields):
        url = self.url + path
        return requests.post(url, json=fields, headers=self.headers, stream=lazily, timeout=timeout)

    def upload(self, data, **query):
        url = f"{self.url}/v1/voices"
        return requests.post(url, data, params=query, headers=self.headers, timeout=120)

    def delete(self, path):
        return requests.delete(self.url + path, headers=self.headers, timeout=60)

    def connect(self, **fields):
        """Send a request and read nothing. Closing the result disconnects the client."""
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"))
        connection.request("POST", "/v1/tts", json.dumps(fields))
        return closing(connection)

    def pcm(self, text, **fields):
        response = self.post(input=text, response_format="pcm", **fields)
        assert response.status_code == 200, response.text
        return response.content

    def health(self):
        return self.get("/health").json()

    def metric(self, name, **labels):
        """Sum the metric's samples that have these labels."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [s for family in families for s in family.samples if s.name == f"mynah_{name}"]
        assert samples, f"no metric {name}"
        return sum(s.value for s in samples if labels.items() <= s.labels.items())

    def active(self):
        return [worker["active"] for worker in self.health()["workers"]]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def role(self, name):
        found = []
        for process in running(self.descendants()):
            with suppress(psutil.NoSuchProcess):
                if f".{name}." in " ".join(process.cmdline()):
                    found.append(process)
        return found


def serve(*arguments, **options):
    """Start `mynah serve`. Parking is off, since many tests hold a stream by not reading it."""
    return start("serve", "--port", 0, "--park-after", 600, *arguments, **options)


@contextmanager
def start(*arguments, env=None, wait=True, prefix=(), tracebacks=False):
    """Start `serve` or one role, and stop it afterwards with Ctrl-C."""
    # The death signal comes when the starting thread ends, so only the main thread may ask for it.
    is_main = threading.current_thread() is threading.main_thread()
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" and is_main else None
    own_cpus = cores.for_cluster(arguments)

    def before_exec():
        if own_cpus:
            cpus.pin(0, own_cpus)
        if prctl:  # so that a test process that is killed leaves no server behind
            prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    with tempfile.TemporaryDirectory() as scratch:
        log_path = Path(scratch) / "log"
        with log_path.open("w") as log:
            process = subprocess.Popen(
                [*prefix, *MYNAH, *map(str, arguments)],
                stdout=log,
                stderr=log,
                env=os.environ | {"TMPDIR": scratch} | (env or {}),
                start_new_session=True,
                preexec_fn=before_exec,
            )
        cluster = Cluster(process, log_path)
        try:
            if wait:
                cluster.wait_until_ready()
            if wait and own_cpus:  # its worker has a CPU now, so the other processes may float
                for each in (process, *cluster.role("router"), *cluster.role("frontdoor")):
                    cpus.pin(each.pid, cpus.detect().allowed)
            yield cluster
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(30)
            finally:
                process.kill()
        assert tracebacks or "Traceback" not in cluster.log, cluster.log
