"""Old import paths of modules that have moved. Each still works, with a DeprecationWarning."""

import sys
import warnings
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

# A package's entry covers the modules in it.
MOVED = {"mynah_cluster.engines.graphs": "mynah_cluster.runtime.onnx"}


def new_name(name: str) -> str | None:
    for old, new in MOVED.items():
        if f"{name}.".startswith(f"{old}."):
            return new + name.removeprefix(old)
    return None


class MovedModules(MetaPathFinder, Loader):
    """Resolve an old module name to the very module that has the new one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        new = new_name(name)
        return ModuleSpec(name, self, origin=new) if new and find_spec(new) else None

    def exec_module(self, module: ModuleType) -> None:
        old, new = module.__name__, str(new_name(module.__name__))
        warnings.warn(f"{old} has moved to {new}", DeprecationWarning, stacklevel=2)
        sys.modules[old] = import_module(new)
