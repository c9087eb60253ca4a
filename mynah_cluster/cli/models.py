"""List the models that --model accepts by name."""

from argparse import ArgumentParser, Namespace

from mynah_cluster.table import print_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="ask the hub for every Piper voice")


def run(arguments: Namespace) -> None:
    from mynah_cluster.engines import registry

    notes = {registry.DEFAULT_MODEL: ", the default", registry.FALLBACK_MODEL: ", the fallback"}
    print_table(
        ["model", "language", "downloaded", "about"],
        [
            [
                *(each.name, each.language, "yes" if each.downloaded else "no"),
                each.note + notes.get(each.name, ""),
            ]
            for each in registry.listings(everything=arguments.all)
        ],
    )
    if not arguments.all:
        print("\nPiper has voices in dozens of languages: `mynah models --all` lists them.")
