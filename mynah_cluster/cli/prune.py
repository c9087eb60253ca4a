"""Delete the converted files that no start would use again, such as an older release's."""

from argparse import ArgumentParser, Namespace

from mynah_cluster.cli import rm


def add_arguments(parser: ArgumentParser) -> None:
    text = "delete every model that is not in use, with its downloads"
    parser.add_argument("--all", action="store_true", help=text)
    rm.add_report_flags(parser)


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines.storage import removal

    done = removal.prune(everything=arguments.all, dry_run=arguments.dry_run)
    rm.report(done, arguments, "conversions" if arguments.all else "outdated conversions")
