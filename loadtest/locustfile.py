"""A closed-loop soak test that times every chunk. Each Locust user runs one stream at a time.

    locust -f loadtest/locustfile.py --host http://127.0.0.1:8080 --users 8

`mynah soak` wraps this. In Locust's web page the response time is the time to first audio, and
/verdict shows the report so far.
"""

import logging
import math
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import gevent
import msgspec
from locust import HttpUser, events, task
from locust.env import Environment
from locust.runners import STATE_RUNNING, STATE_SPAWNING, MasterRunner, WorkerRunner
from urllib3.exceptions import HTTPError

from mynah_cluster.profiles.schema import Gates
from mynah_cluster.qualify import page, report, tally, target
from mynah_cluster.qualify.soak import DEFAULT_WARM_UP_SECONDS
from mynah_cluster.qualify.tally import Tally
from mynah_cluster.qualify.timeline import response_timing
from mynah_cluster.qualify.verdict import Verdict, cannot_be_good

_TICK_SECONDS = 0.05
_PROGRESS_SECONDS = 10
_TIMEOUT_SECONDS = 60  # a server that sends nothing for this long has failed the request
_NUMBER_STRIDE = 1_000_003  # between the request numbers of two generator processes


class Batch(msgspec.Struct):
    """What one load generator observed since its last message to the collector."""

    tally: Tally
    seconds: int  # of the window, so far
    streams: int  # the lowest user count during the window
    finished: bool
    subject: report.Subject


class LoadGenerator:
    """The state of a process that runs users. It reports to the collector every second."""

    def __init__(self, environment: Any) -> None:
        options = environment.parsed_options
        voices = [voice.strip() for voice in options.voices.split(",") if voice.strip()]
        self.subject = target.describe(environment.host, options.speech_model or None, voices)
        self.sample_rate = options.sample_rate
        self.numbers = count(environment.runner.worker_index * _NUMBER_STRIDE)
        self.tally = Tally()
        self.open_requests: dict[int, float] = {}
        self._runner = environment.runner
        self._streams = 0
        self._seconds = options.measure_seconds or math.inf
        self._origin: float = time.monotonic() + options.warm_up
        self._ticker = gevent.spawn(self._tick)

    def now(self) -> float:
        return time.monotonic() - self._origin

    def stop(self) -> None:
        self._ticker.kill()
        self._send()

    def _tick(self) -> None:
        for tick in count(1):
            due = self.now() + _TICK_SECONDS
            gevent.sleep(_TICK_SECONDS)
            now = self.now()
            missed = range(math.floor(due), math.floor(now) + 1)
            self.tally.add(Tally(lateness=dict.fromkeys(missed, now - due)))
            if self._runner.state in (STATE_SPAWNING, STATE_RUNNING):
                users = self._runner.user_count
                self._streams = users if now < 1 or not self._streams else min(self._streams, users)
            if tick % round(1 / _TICK_SECONDS) == 0:
                self._send()

    def _send(self) -> None:
        # The load stays on until the last request of the window has ended.
        finished = min([self.now(), *self.open_requests.values()]) >= self._seconds
        seconds = int(max(0, min(self.now(), self._seconds)))
        batch = Batch(self.tally, seconds, self._streams, finished, self.subject)
        self.tally = Tally()
        self._runner.send_message("soak", msgspec.msgpack.encode(batch))


class Collector:
    """Merges the generators' batches into the report, in the master or in the only process."""

    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._tally = Tally()
        self._latest: dict[str, Batch] = {}
        self._shown = 0
        self._quitting = self._has_given_up = False

    def receive(self, msg: Any) -> None:
        runner = self._environment.runner
        batch = self._latest[msg.node_id] = msgspec.msgpack.decode(msg.data, type=Batch)
        self._tally.add(batch.tally)
        if batch.seconds >= self._shown + _PROGRESS_SECONDS:
            self._shown = batch.seconds
            self._show_progress(so_far := tally.figures(self._tally, self._shown))
            if self._environment.parsed_options.fail_fast and cannot_be_good(so_far):
                self._has_given_up = True
        generators = runner.worker_count if isinstance(runner, MasterRunner) else 1
        finished = sum(each.finished for each in self._latest.values()) >= generators
        if (finished or self._has_given_up) and not self._quitting:
            self._quitting = True
            gevent.spawn(runner.stop if self._environment.web_ui else runner.quit)

    def report(self) -> report.SoakReport | None:
        if not self._latest:
            return None
        earliest = min(self._latest.values(), key=lambda batch: batch.seconds)
        options = self._environment.parsed_options
        return report.build(
            self._tally,
            earliest.seconds,
            sum(batch.streams for batch in self._latest.values()),
            earliest.subject,
            msgspec.json.decode(options.gates, type=Gates),
            planned_seconds=0 if self._has_given_up else options.measure_seconds,
        )

    def _show_progress(self, so_far: tally.Figures) -> None:
        print(
            f"{self._shown:5} s  {so_far.requests} requests, {so_far.failures} failed, "
            f"{so_far.throughput:.1f} audio-s/s, RTF p95 {report.shown(so_far.rtf_p95)}, "
            f"first audio p95 {report.shown(so_far.first_audio_p95_ms)} ms, "
            f"{so_far.stalls_at_250} stalled",
            file=sys.stderr,
        )


generator: LoadGenerator
collector: Collector | None = None


class Listener(HttpUser):
    """A Locust user that requests speech and times each chunk of the response."""

    @task
    def listen(self) -> None:
        number = next(generator.numbers)
        sent = generator.open_requests[number] = generator.now()
        failure = None
        try:
            with self.client.post(
                f"{generator.subject.url}/v1/audio/speech",
                json=target.request_body(generator.subject, number),
                headers=target.headers(),
                timeout=_TIMEOUT_SECONDS,
                stream=True,
                catch_response=True,
            ) as response:
                # Locust would call a stream a success as soon as it has the headers.
                if failure := self._read(response, sent):
                    response.failure(failure)
                    generator.tally.add(Tally(failures={failure: 1}))
        finally:
            del generator.open_requests[number]
        if failure:
            gevent.sleep(1)  # a server that is down should not get a flood

    def _read(self, response: Any, sent: float) -> str | None:
        """Read and record a response. Return the cause if it failed, and else None."""
        if response.status_code != 200:
            return f"HTTP {response.status_code}" if response.status_code else "no response"
        if target.NOT_PCM.match(kind := response.headers.get("Content-Type", "")):
            return f"the body is {kind[:40]}, not pcm or wav"
        chunks = []
        try:
            rate = int(response.headers.get("X-Sample-Rate", generator.sample_rate))
            for seconds in target.audio_seconds(_read_chunks(response), rate):
                chunks.append((now := generator.now(), seconds))
                audio = generator.tally.audio
                audio[math.floor(now)] = audio.get(math.floor(now), 0) + seconds
        except target.BadAudioError as error:
            return str(error)
        except (ValueError, ZeroDivisionError):
            return "the sample rate is not a positive number"
        except HTTPError:
            return "the stream was cut short"
        timing = response_timing(sent, chunks, generator.now())
        generator.tally.heard.append(timing)
        response.request_meta["response_time"] = 1000 * timing.first_audio
        return None


def _read_chunks(response: Any) -> Iterator[bytes]:
    """Yield bytes as they arrive. `iter_content` would wait for the end of an unchunked body."""
    if response.raw.chunked:  # read chunks whole: splitting a large first one would lower the RTF
        yield from response.raw.read_chunked()
    else:
        yield from iter(lambda: response.raw.read1(1 << 20), b"")


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--measure-seconds", type=int, default=0, help="seconds after the warm-up; 0 is no limit")
    add("--warm-up", type=int, default=DEFAULT_WARM_UP_SECONDS, help="seconds before measuring")
    add("--speech-model", default="", help="the model to request; the server's default if empty")
    add("--voices", default="", help="comma-separated voices; the model's English ones if empty")
    add("--sample-rate", type=int, default=24_000, help="Hz, if a response does not state it")
    add("--gates", default="{}", help="a profile's [gates], as JSON")
    add("--fail-fast", action="store_true", help="end once a request has stalled or failed")
    add("--report-json", default="", help="a file to write the report to")


def receive(msg: Any, **_: Any) -> None:
    if collector:
        collector.receive(msg)


def set_up(environment: Any, **_: Any) -> None:
    if environment.runner and not isinstance(environment.runner, WorkerRunner):
        environment.runner.register_message("soak", receive)
    if environment.parsed_options and environment.parsed_options.report_json:
        logging.getLogger("locust.stats_logger").disabled = True  # our report replaces its tables
    if environment.web_ui:

        def verdict() -> str:
            so_far = collector and collector.report()
            return page.render(so_far) if so_far else "No soak has run yet."

        environment.web_ui.app.add_url_rule("/verdict", view_func=verdict)


def start(environment: Environment, **_: Any) -> None:
    global generator, collector
    if not isinstance(environment.runner, WorkerRunner):
        collector = Collector(environment)
    if not isinstance(environment.runner, MasterRunner):
        generator = LoadGenerator(environment)


def stop(environment: Environment, **_: Any) -> None:
    if not isinstance(environment.runner, MasterRunner) and "generator" in globals():
        generator.stop()


def finish(environment: Any, **_: Any) -> None:
    if isinstance(environment.runner, WorkerRunner):
        return
    environment.runner.quit()  # on an interrupted run, the last batches have not come yet
    final = collector and collector.report()
    environment.process_exit_code = (final.verdict if final else Verdict.INCONCLUSIVE).exit_code
    if final:
        final.print()
        if path := environment.parsed_options.report_json:
            Path(path).write_bytes(msgspec.json.encode(final))


for event, listener in {
    events.init_command_line_parser: add_options,
    events.init: set_up,
    events.test_start: start,
    events.test_stop: stop,
    events.quitting: finish,
}.items():
    event.add_listener(listener)  # type: ignore[no-untyped-call]
