"""Hold a number of streams on a server, and judge what the listeners hear."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mynah_cluster.cli.options import require_at_least
from mynah_cluster.errors import ConfigError


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Exits with 0 for GOOD, 1 MARGINAL, 2 NOT STREAMABLE, 3 INCONCLUSIVE."
    add = parser.add_argument
    add("--url", default="http://127.0.0.1:8080", help="any OpenAI-compatible server (%(default)s)")
    add("--streams", type=int, required=True, metavar="N")
    add("--seconds", type=int, default=120, metavar="S", help="after the warm-up (%(default)s)")
    add("--warm-up", type=int, default=10, metavar="S", help="(%(default)s)")
    add("--model", help="(the server's default)")
    add(
        "--voice",
        action="append",
        default=[],
        help="repeat it for several (the model's English ones)",
    )
    add("--sample-rate", type=int, default=24_000, metavar="HZ", help="if no response says")
    add("--processes", type=int, default=1, metavar="N", help="load generators (1)")
    add("--profile", help="judge by this profile's gates")
    add("--json", type=Path, default="soak.json", metavar="FILE", help="(%(default)s)")
    add("--html", type=Path, default="soak.html", metavar="FILE", help="(%(default)s)")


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
    report = soak.run(
        soak.Soak(
            *(arguments.url, arguments.streams, arguments.seconds, arguments.warm_up),
            model=arguments.model,
            voices=arguments.voice,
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
