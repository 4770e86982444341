"""docs/reference.md, which is generated from the code."""

import re

from scripts import reference

NAMES = [name for module in reference.PUBLIC for name in reference.list_public_names(module)]


def test_reference_page_matches_generated_text():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.build_page(), "run python -m scripts.reference"


def test_public_names_and_members_have_docstrings():
    members = [member for name in NAMES for member in reference.list_members(name)]
    assert len(members) > 50
    assert [name.path for name in NAMES + members if not name.target.docstring] == []


def test_names_imported_in_manual_are_public():
    pages = [reference.ROOT / "README.md", *reference.ROOT.glob("docs/*.md")]
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    lines = re.findall(r"^from ((?:hci|behaviors|recognizer)\S*) import (.*)", manual, re.MULTILINE)
    imported = {f"{module}.{name}" for module, names in lines if module != "hci.protocol" for name in names.split(", ")}
    defined = {path for name in NAMES for path in (name.path, name.target.path)}
    assert imported and imported - defined == set()


def test_internal_lists_name_only_existing_members():
    members = {name.path: set(name.target.all_members) for name in NAMES if name.target.is_class}
    members["*"] = set().union(*members.values())
    stale = {path: set(names.split()) - members[path] for path, names in reference.INTERNAL.items()}
    assert {path: names for path, names in stale.items() if names} == {}
