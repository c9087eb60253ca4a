"""Load a server with concurrent streams, and report whether they would play without stalls."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mynah_cluster.cli.options import require_at_least
from mynah_cluster.errors import ConfigError


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Exits with 0 for GOOD, 1 MARGINAL, 2 NOT STREAMABLE, 3 INCONCLUSIVE or no server, "
        "and 78 for a wrong key, model or voice."
    )
    add = parser.add_argument
    text = "any OpenAI-compatible server (default: %(default)s)"
    add("--url", default="http://127.0.0.1:8080", help=text)
    add("--streams", type=int, required=True, metavar="N", help="concurrent streams")
    text = "how long to measure, after the warm-up (default: %(default)s)"
    add("--seconds", type=int, default=120, metavar="S", help=text)
    text = "seconds of load before the measurement (default: %(default)s)"
    add("--warm-up", type=int, default=10, metavar="S", help=text)
    add("--model", help="the model to request (default: the server's)")
    text = "a voice to request (repeatable; default: the model's English voices)"
    add("--voice", action="append", default=[], help=text)
    text = "the audio's rate, if the responses do not state it (default: %(default)s)"
    add("--sample-rate", type=int, default=24_000, metavar="HZ", help=text)
    text = "load-generating processes (default: %(default)s)"
    add("--processes", type=int, default=1, metavar="N", help=text)
    add("--profile", help="take the pass limits from this profile's [gates]")
    for kind in ("json", "html"):
        text = f"where to write the report as {kind.upper()} (default: %(default)s)"
        add(f"--{kind}", type=Path, default=f"soak.{kind}", metavar="FILE", help=text)


def run(arguments: Namespace) -> int:
    import msgspec

    from mynah_cluster.profiles import files, schema
    from mynah_cluster.qualify import page, soak, target

    require_at_least(arguments, streams=1, seconds=1, warm_up=0, sample_rate=1, processes=1)
    target.check_url(arguments.url)
    for path in (arguments.json, arguments.html):
        if path.is_dir() or not path.parent.is_dir():
            raise ConfigError(f"cannot write {path}: it is a folder, or in none")
    profile = arguments.profile and files.read(files.find(arguments.profile))
    voices = [name for each in arguments.voice for name in map(str.strip, each.split(",")) if name]
    try:
        target.check(arguments.url, arguments.model, voices)
    except target.UnreachableError as error:
        raise soak.SoakError(f"{error}; start the server, or check --url") from None
    report = soak.run(
        soak.Soak(
            *(arguments.url, arguments.streams, arguments.seconds, arguments.warm_up),
            model=arguments.model,
            voices=voices,
            sample_rate=arguments.sample_rate,
            processes=min(arguments.processes, arguments.streams),
            gates=profile.gates if profile else schema.Gates(),
        )
    )
    report.print()
    try:
        arguments.json.write_bytes(msgspec.json.format(msgspec.json.encode(report)))
        arguments.html.write_text(page.render(report), "utf-8")
    except OSError as error:
        raise soak.SoakError(f"cannot write the report: {error.strerror}") from None
    print(f"Wrote {arguments.json} and {arguments.html}.")
    return report.verdict.exit_code
