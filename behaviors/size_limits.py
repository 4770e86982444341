"""Limits on the size and depth of a document, checked before anything else traverses it."""

from collections.abc import Callable, Iterable
from typing import Any

from behaviors.field_types import DefinitionError

MAX_TEXT = 64_000
"""In characters, with aliases expanded."""
MAX_DEPTH = 24
DEPTH_ERROR = f"nested more than {MAX_DEPTH} levels deep"


def check_tree_size(root: object, get_content: Callable[[Any], Iterable[object] | str], limit: int) -> None:
    """Raise `DefinitionError` if the tree exceeds `limit` or `MAX_DEPTH`. `get_content` returns children or text."""
    remaining, stack = limit, [(root, 1)]
    while stack:
        item, depth = stack.pop()
        content = get_content(item)
        children = [] if isinstance(content, str) else [(child, depth + 1) for child in content]
        remaining -= len(content) if isinstance(content, str) else len(children)
        if depth > MAX_DEPTH:
            raise DefinitionError(DEPTH_ERROR)
        if remaining < 0:
            raise DefinitionError(f"longer than the limit of {limit:,} characters, with any aliases written out")
        stack += children
