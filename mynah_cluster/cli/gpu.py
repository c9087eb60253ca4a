"""Install or remove the libraries that GPU workers need."""

from argparse import ArgumentParser, Namespace

from mynah_cluster.host import gpu_runtime


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, text in {
        "install": "install ONNX Runtime's GPU wheel and CUDA's libraries in this environment",
        "remove": "delete what `install` added",
    }.items():
        actions.add_parser(name, help=text, description=text)


def run(arguments: Namespace) -> None:
    folder = gpu_runtime.folder()
    if arguments.action == "install":
        state = "now" if gpu_runtime.install() else "already"
        print(f"ONNX Runtime's GPU wheel and CUDA's libraries are {state} installed in {folder}")
    else:
        print(f"Removed {folder}" if gpu_runtime.remove() else "Nothing to remove.")
