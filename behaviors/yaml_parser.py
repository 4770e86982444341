"""Parse YAML 1.2, of which JSON is a subset, within size limits. No tag can construct an object or run code."""

import re
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scanner import Scanner, ScannerError

from behaviors.size_limits import DEPTH_ERROR, MAX_DEPTH, check_tree_size
from behaviors.yaml_text import STRING_TAG, Node, TypedTextRestorer, format_excerpt
from recognizer.errors import InputError

MAX_WARNINGS = 10

_SYNTAX_FIXES = {
    "'`'": "remove the ``` lines that came with it",
    "alias": 'put "*" in quotes',
    "'\\t'": "indent with spaces, not tabs",
    "for the tag": "a behaviour is plain data",
    "duplicate key": "keep one",
    "mapping values are not allowed": "check the indents, and quote text with a colon",
}


class _UnclosedQuoteError(ValueError):
    """Its argument is the zero-based line of the opening quote."""


class _QuoteCheckingScanner(Scanner):
    """Reports an unclosed quote where it opens. The base class fails at the next quote, or at the end of the text."""

    def scan_flow_scalar(self, style: Any) -> Any:
        line = self.reader.line
        try:
            token = super().scan_flow_scalar(style)
        except ScannerError as error:
            if str(error.problem).startswith(("found unexpected end", "found unexpected document")):
                raise _UnclosedQuoteError(line) from None
            raise
        if token.end_mark.line > line and self.reader.peek() not in "\0\t\r\n ,]}":  # it ended at an opening quote
            raise _UnclosedQuoteError(line)
        return token


def parse_yaml(
    text: str, origin: str, limit: int, warn: Callable[[str], object], *, strings_only: bool
) -> tuple[object, Node]:
    """Return the data in `text` and its root node, or raise `InputError` that starts with `origin` and the line.

    `limit` is in characters, with aliases expanded. With `strings_only`, every scalar is a string. `warn` is called
    with a message for each ambiguous value.
    """
    if len(text) > limit:
        raise InputError(f"{origin}: longer than the limit of {limit:,} characters")
    yaml = YAML(typ="base" if strings_only else "safe", pure=True)
    yaml.max_depth, yaml.Scanner = MAX_DEPTH, _QuoteCheckingScanner
    restorer = TypedTextRestorer(text, origin, strings_only=strings_only)
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(text)
            check_tree_size(root, _normalize_node, limit)
            restorer.restore_tree(root)
            data = root and yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MaxDepthExceededError:
        raise InputError(f"{origin}: {DEPTH_ERROR}") from None
    except _UnclosedQuoteError as error:
        raise InputError(f"{origin}, line {error.args[0] + 1}: a quote is not closed: add the closing quote") from None
    except YAMLError as error:
        raise InputError(origin + _describe_syntax_error(error, text)) from None
    except (ValueError, LookupError, TypeError, AssertionError) as error:  # from the constructor, as for `!!int x`
        raise InputError(f"{origin}: {format_excerpt(str(error))}") from None
    for message in restorer.warnings[:MAX_WARNINGS]:
        warn(message)
    if (omitted_count := len(restorer.warnings) - MAX_WARNINGS) > 0:
        warn(f"{origin}: {omitted_count} more values are ambiguous")
    return data, root


def _describe_syntax_error(error: YAMLError, text: str) -> str:
    """Return the line, the problem and the likely fix."""
    mark, context = getattr(error, "problem_mark", None), getattr(error, "context", None) or ""
    problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
    fix = next((fix for fragment, fix in _SYNTAX_FIXES.items() if fragment in f"{problem} {context}"), None)
    bracket = getattr(error, "context_mark", None) if "flow" in context else None
    if not fix and mark and bracket and bracket.line < mark.line:
        if re.search(r"\s#\S", text[bracket.index :].partition("\n")[0]):
            return f", line {bracket.line + 1}: '#' starts a comment, which hides the closing bracket: quote the text"
        fix = f"check the commas, and that the bracket on line {bracket.line + 1} is closed"
    fix = fix or "check the indents and brackets"
    fix = f"replace the no-break spaces with plain ones, or {fix}" if "\xa0" in text else fix
    return f"{f', line {mark.line + 1}' if mark else ''}: {format_excerpt(problem)}: {fix}"


def _normalize_node(node: Node) -> Iterable[object] | str:
    """Tag keys and dates as strings, as JSON requires, and return the node's children or its text."""
    if node is None:
        return ""
    if node.id == "mapping":
        for key, _ in node.value:
            if key.id == "scalar" and key.value != "<<":
                key.tag = STRING_TAG
        return [child for pair in node.value for child in pair]
    if node.id == "scalar":  # JSON escapes an emoji as a surrogate pair, which the YAML parser does not join
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
    if str(node.tag).endswith((":timestamp", ":value")):
        node.tag = STRING_TAG
    content: Iterable[object] | str = node.value
    return content
