"""The cluster's Prometheus metrics. The router holds them all, so processes share no files."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from mynah_cluster.router.registry import WorkerRegistry
from mynah_cluster.router.worker_models import WorkerModels
from mynah_cluster.wire.messages import Outcome, Ping, Reason, Speak, Step, WorkerRequest

_DELAYS = (0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10, 30, 120)
_FACTORS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.25, 1.5, 2, 4)
_WIDTHS = (1, 2, 3, 4, 5, 6, 8, 12, 16, 32, 64, 128, 256, 512, 1024, 1536, 2048, 4096, 8192)
_STEP_TIMES = (0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.12, 0.2, 0.5, 1, 2)
_COUNTED_ENDS = {
    Reason.BUSY: "refusals",
    Reason.CANCELLED: "cancels",
    Reason.PARKED: "parks",
    Reason.FAILED: "failures",
}


class Metrics:
    """The metrics, with a method for each event that they record."""

    def __init__(self, *collectors: Collector) -> None:
        self._registry = registry = CollectorRegistry()
        self._restarts: dict[tuple[str, str], int] = {}
        for collector in (self, *collectors):
            registry.register(collector)

        def histogram(name: str, text: str, buckets: Iterable[float]) -> Histogram:
            bounds = list(buckets)
            return Histogram(f"mynah_{name}", text, ["model"], registry=registry, buckets=bounds)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"mynah_{name}", text, labels, registry=registry)

        self._histograms = {
            name: histogram(name, text, buckets)
            for name, text, buckets in [
                ("first_audio_seconds", "From a stream's request to its first audio.", _DELAYS),
                ("stream_rtf", "A stream's wait for its audio, over that audio.", _FACTORS),
                ("queue_wait_seconds", "From reaching the router to a worker.", (0.001, *_DELAYS)),
                ("batch_width", "Streams in a step.", _WIDTHS),
                ("step_seconds", "The time of a step, with its prefill.", _STEP_TIMES),
            ]
        }
        self._counters = {
            name: Counter(f"mynah_{name}", text, ["model"], registry=registry)
            for name, text in {
                "responses": "Speech requests that were answered with audio.",
                "audio_seconds": "Audio that front doors received.",
                "stalls": "Streams in which a player with 250 ms of buffer ran dry.",
                "aborts": "Responses that failed after their first audio.",
                "failures": "Streams that the engine failed, or that kept killing workers.",
                "refusals": "Requests refused by a full queue or by its deadline.",
                "cancels": "Streams whose client left.",
                "parks": "Streams that gave up their row because their client was not reading.",
                "resumes": "Streams taken up again after their worker or the router was lost.",
                "length_cap_hits": "Segments that the model did not end by itself.",
                "loads": "Times that a worker loaded the model on demand.",
                "unloads": "Times that a worker unloaded the model.",
                "load_failures": "Times that the model became unable to load on a worker.",
            }.items()
        }
        self._workers = gauge("workers", "Workers that take streams.", "model")
        self._loaded = gauge("warm_workers", "Workers that have the model loaded.", "model")
        self._streams = gauge("streams", "Streams on workers.")
        self._queued = gauge("queued", "Streams that wait for a worker.")
        self._capacity = gauge("capacity", "Streams that may be on workers at once.")
        self._memory = gauge(
            "worker_memory_bytes", "A worker's memory, less mapped files.", "model", "host", "cpus"
        )

    def add_model(self, model: str) -> None:
        """Start a model's series at zero, so that the first event shows as an increase."""
        for each in (*self._counters.values(), *self._histograms.values()):
            each.labels(model)

    def placed(self, request: WorkerRequest, waited: float) -> None:
        self._histograms["queue_wait_seconds"].labels(request.model).observe(waited)
        if isinstance(request, Speak) and request.resume and request.resume.was_lost:
            self._count("resumes", request.model)

    def ended(self, model: str, reason: Reason) -> None:
        if name := _COUNTED_ENDS.get(reason):
            self._count(name, model)

    def stepped(self, model: str, step: Step) -> None:
        self._histograms["batch_width"].labels(model).observe(step.width)
        self._histograms["step_seconds"].labels(model).observe(step.seconds)
        if step.cap_hits:
            self._count("length_cap_hits", model, step.cap_hits)

    def loads_changed(self, before: WorkerModels, now: Ping) -> None:
        for name, keys in (
            ("loads", now.loaded - before.loaded),
            ("unloads", before.loaded - now.loaded),
            ("load_failures", now.failed - before.failed),
        ):
            for model in before.names_of(keys):
                self._count(name, model)

    def answered(self, outcome: Outcome) -> None:
        model = outcome.model
        self._count("responses", model)
        self._count("audio_seconds", model, outcome.audio)
        self._count("stalls", model, outcome.stalled)
        self._count("aborts", model, outcome.aborted)
        for name, value in (
            ("first_audio_seconds", outcome.first_audio),
            ("stream_rtf", outcome.rtf),
        ):
            if value is not None:
                self._histograms[name].labels(model).observe(value)

    def restarted(self, host: str, process: str, times: int) -> None:
        """Record a supervisor's count of restarts, which outlives a restart of the router."""
        self._restarts[host, process] = times

    def collect(self) -> Iterable[Metric]:
        family = CounterMetricFamily(
            "mynah_restarts", "Times that a process was replaced.", labels=["host", "process"]
        )
        for labels, times in self._restarts.items():
            family.add_metric(labels, times)
        return [family]

    def render(self, registry: WorkerRegistry, queued: int, capacity: int) -> bytes:
        workers, catalog = registry.workers.values(), registry.catalog
        for gauge in (self._workers, self._loaded, self._memory):
            gauge.clear()  # of the models and the workers that have left
        for model in (*catalog.starting, *(card.name for card in catalog.cards)):
            serving = registry.candidates(model)
            self._workers.labels(model).set(len(serving))
            self._loaded.labels(model).set(sum(x.key in w.models.loaded for w, x in serving))
        self._streams.set(sum(len(worker.streams) for worker in workers))
        self._queued.set(queued)
        self._capacity.set(capacity)
        for worker in workers:
            model = own[0] if len(own := worker.models.own) == 1 else ""
            labels = model, worker.hello.host, cpu_label(worker.hello.cpus)
            self._memory.labels(*labels).set(worker.memory_bytes)
        return generate_latest(self._registry)

    def _count(self, name: str, model: str, amount: float = 1) -> None:
        self._counters[name].labels(model).inc(amount)


def cpu_label(cpus: Iterable[int]) -> str:
    return ",".join(map(str, cpus))
