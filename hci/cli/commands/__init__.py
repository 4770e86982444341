"""One module per subcommand. Each imports its dependencies inside its function, which keeps `hci --help` fast."""

import pkgutil
from collections.abc import Callable
from importlib import import_module


def list_names() -> list[str]:
    """Return the name of every command, without importing any. The module `train_cues` is the command `train-cues`."""
    modules = pkgutil.iter_modules(__path__)
    return [module.name.replace("_", "-") for module in modules if not module.name.startswith("_")]


def load_command(name: str) -> Callable[..., None]:
    """Import a command's module, and return the function that has the module's name."""
    identifier = name.replace("-", "_")
    function: Callable[..., None] = getattr(import_module(f"{__name__}.{identifier}"), identifier)
    return function
