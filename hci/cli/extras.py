"""The package's optional dependency groups, and the commands that install them."""

import re
import sys
from importlib.metadata import requires
from importlib.util import find_spec

EXTRA_PURPOSES = {
    "chat": "hci proxy and hci mcp",
    "mqtt": "hci mqtt",
    "train": "training",
    "teacher": "training a teacher",
}
"""In order of size, among extras that share a package."""


def _get_requirements(extra: str) -> dict[str, str]:
    """Return the requirement strings of `extra` by package name, which is also the module name."""
    matches = (re.fullmatch(rf"((\w+).*?) *; extra == .{extra}.", line) for line in requires("seen-hci") or ())
    return {match[2]: match[1] for match in matches if match}


def is_installed(extra: str) -> bool:
    """Return whether every module of `extra` can be imported."""
    return all(map(find_spec, _get_requirements(extra)))


def find_extra(module: str) -> str | None:
    """Return the smallest extra that installs `module`."""
    return next((extra for extra in EXTRA_PURPOSES if module in _get_requirements(extra)), None)


def format_install_command(extra: str) -> str:
    """Return a command that names the libraries, so it works however this package was installed."""
    return format_pip_command("install", *(f'"{requirement}"' for requirement in _get_requirements(extra).values()))


def format_pip_command(*arguments: str) -> str:
    """Return a pip command for the running interpreter's environment."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return " ".join([python, "-m pip", *arguments])
