"""Render a soak's report as one self-contained HTML file."""

from collections.abc import Sequence
from html import escape

from mynah_cluster.qualify.report import SoakReport, shown

_PLOTS = {
    "Throughput, audio-s/s": ["throughput"],
    "Stream RTF": ["rtf_p50", "rtf_p95"],
    "First audio, ms": ["first_audio_p50_ms", "first_audio_p95_ms"],
    "Prebuffer and gaps, ms": ["prebuffer_p95_ms", "longest_gap_ms"],
    "Requests that stall": ["stalls_at_250", "stalls_at_500"],
    "Requests": ["requests"],
}
_COLOURS = ("#2b7bba", "#d9730d")
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 410, 10, 150
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1rem; margin-bottom: 0 }
table { border-collapse: collapse; margin: 1.5rem 0 }
td, th { padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #8884; text-align: left }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(20rem, 1fr)); gap: 0 2rem }
svg text { fill: currentColor; font-size: 11px } svg line { stroke: #8884 }
"""


def render(report: SoakReport) -> str:
    subject = report.subject
    about = [
        ["server", " ".join([subject.url, *subject.server_hosts])],
        ["precision", subject.precision],
        ["load generator", report.generator_host],
        ["commit", report.commit],
        ["text bank", report.bank],
    ]
    plots = "".join(_plot(report, title, names) for title, names in _PLOTS.items())
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>{escape(report.title)}</title><style>{_STYLE}</style>"
        f"<h1>{escape(report.title)}</h1>"
        f"{_table(['gate', 'value', 'limit', ''], report.gate_rows())}"
        f'<div class="plots">{plots}</div>'
        f"{_table(['also', ''], report.other_rows() + about)}</html>"
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    return f"<table>{row('th', header)}{''.join(row('td', cells) for cells in rows)}</table>"


def _plot(report: SoakReport, title: str, names: Sequence[str]) -> str:
    series = [
        {
            start + figures.seconds / 2: value
            for start, figures in report.over_time.items()
            if (value := getattr(figures, name)) is not None
        }
        for name in names
    ]
    top = max((value for points in series for value in points.values()), default=0) or 1
    seconds = max(1, report.figures.seconds)

    def x(second: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * second / seconds, 1)

    def y(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * value / top, 1)

    parts = [
        f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y(level)}" y2="{y(level)}"/>'
        f'<text x="{_LEFT - 6}" y="{y(level) + 4}" text-anchor="end">{shown(level)}</text>'
        for level in (0, top / 2, top)
    ]
    parts.append(f'<text x="{_RIGHT}" y="{_BOTTOM + 16}" text-anchor="end">{seconds} s</text>')
    for number, (name, points, colour) in enumerate(zip(names, series, _COLOURS, strict=False)):
        path = " ".join(f"{x(second)},{y(value)}" for second, value in points.items())
        label = name.removesuffix("_ms").replace("_", " ")
        parts += [
            f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>',
            *(
                f'<circle cx="{x(s)}" cy="{y(v)}" r="2" fill="{colour}"/>'
                for s, v in points.items()
            ),
            f'<text x="{_LEFT + 120 * number}" y="{_BOTTOM + 16}" '
            f'style="fill:{colour}">{label}</text>',
        ]
    svg = f'<svg viewBox="0 0 420 172" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    return f"<div><h2>{title}</h2>{svg}</div>"
