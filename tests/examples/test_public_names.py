"""People copy the examples, so those use only names that later releases keep."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE_PATHS = sorted([*ROOT.glob("examples/**/*.py"), *ROOT.glob("hci/starter/*.py")])
PACKAGES = ("hci", "behaviors", "recognizer")
MODULES_WITH_ALL = (*PACKAGES, "hci.chat", "recognizer.sources", "recognizer.script")
"""Public for the names in their `__all__`."""
FULLY_PUBLIC_MODULES = ("behaviors.testing", "hci.local", "hci.protocol", "recognizer.arrays")
MANUAL = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))


def find_used_names(code):
    nodes = list(ast.walk(ast.parse(code)))
    modules = {
        alias.asname or alias.name: alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    }
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module or "", alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.rpartition(".")[::2] for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            yield modules[node.value.id], node.attr


def is_public(module, name):
    if module in MODULES_WITH_ALL:
        return name in import_module(module).__all__
    return (module in FULLY_PUBLIC_MODULES and not name.startswith("_")) or f"`{module}.{name}`" in MANUAL


def find_private_names(code):
    return [
        f"{m}.{name}" for m, name in find_used_names(code) if m.split(".")[0] in PACKAGES and not is_public(m, name)
    ]


@pytest.mark.parametrize("path", EXAMPLE_PATHS, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_example_uses_only_public_names(path):
    assert find_private_names(path.read_text(encoding="utf-8")) == []


def test_private_names_are_detected_in_every_import_form():
    code = "import hci, hci.hub.server; from hci import auth; from hci.auth import home; hci.console.x; hci.connect"
    assert find_private_names(code) == ["hci.hub.server", "hci.auth", "hci.auth.home", "hci.console"]
