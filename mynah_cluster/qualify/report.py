"""Build and print a soak's report."""

import subprocess
from contextlib import suppress

from msgspec import Struct

from mynah_cluster import __version__, shipped
from mynah_cluster.host import machine
from mynah_cluster.profiles.schema import Gates
from mynah_cluster.qualify import bank, tally, verdict
from mynah_cluster.qualify.tally import Figures, Tally
from mynah_cluster.qualify.verdict import Gate, Verdict
from mynah_cluster.table import print_table


class Subject(Struct, frozen=True, kw_only=True):
    """The server, model and voices under test."""

    url: str
    model: str
    voices: tuple[str, ...]
    weights: str = "unknown"
    precision: str = "unknown"
    server_hosts: tuple[str, ...] = ()


class SoakReport(Struct, frozen=True, kw_only=True):
    """A soak's figures and verdict, and what they were measured on."""

    format: int = 1
    verdict: Verdict
    streams: int
    subject: Subject
    generator_host: str
    commit: str
    bank: str
    figures: Figures
    gates: list[Gate]
    failures: dict[str, int]
    over_time: dict[int, Figures]

    @property
    def title(self) -> str:
        subject, figures = self.subject, self.figures
        return (
            f"{self.verdict.value}: {self.streams} stream(s) of {subject.model} "
            f"({subject.weights} weights) for {figures.seconds} s"
        )

    def print(self) -> None:
        print(f"\n{self.title}\n")
        others = [[*row, "", ""] for row in self.other_rows()]
        print_table(["", "value", "limit", ""], self.gate_rows() + others)

    def gate_rows(self) -> list[list[str]]:
        return [[gate.name, shown(gate.value), gate.limit, _outcome(gate)] for gate in self.gates]

    def other_rows(self) -> list[list[str]]:
        figures = self.figures
        return [
            ["throughput, audio-s/s", shown(figures.throughput)],
            ["stream RTF p50", shown(figures.rtf_p50)],
            ["first audio p50, ms", shown(figures.first_audio_p50_ms)],
            ["first 500 ms of audio p95, ms", shown(figures.first_half_second_p95_ms)],
            ["longest gap, ms", shown(figures.longest_gap_ms)],
            *([f"failed: {cause}", str(count)] for cause, count in self.failures.items()),
        ]


def build(
    observed: Tally,
    seconds: int,
    streams: int,
    subject: Subject,
    gates: Gates,
    planned_seconds: int = 0,
) -> SoakReport:
    figures = tally.figures(observed, seconds)
    checked = verdict.check(figures, gates, planned_seconds)
    return SoakReport(
        verdict=verdict.decide(checked),
        streams=streams,
        subject=subject,
        generator_host=str(machine.detect()),
        commit=commit(),
        bank=bank.HASH,
        figures=figures,
        gates=checked,
        failures=observed.failures,
        over_time=tally.over_time(observed, seconds),
    )


def shown(value: float | None) -> str:
    """Format a figure in at most five characters, or as a whole number from 100 up."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 or value == int(value) else f"{value:.3f}"[:5]


def commit() -> str:
    """Return this checkout's commit, or the package's version outside a checkout."""
    if (git := shipped.folder(".git")).exists():
        with suppress(OSError, subprocess.CalledProcessError):
            describe = ["git", "-C", str(git.parent), "describe", "--always", "--dirty"]
            return subprocess.check_output(describe, text=True, stderr=subprocess.DEVNULL).strip()
    return __version__


def _outcome(gate: Gate) -> str:
    return "not judged" if gate.value is None else "ok" if gate.holds else gate.otherwise.value
