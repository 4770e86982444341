"""Keep what users type where YAML would change it: `desk #2`, `01632960123` and `[1,000, 1000]`."""

import json
import re
from typing import Any

from recognizer.errors import InputError
from recognizer.text import escape_control_characters

Node = Any
"""A node of the `ruamel.yaml` composer."""

STRING_TAG = "tag:yaml.org,2002:str"

_ACTION_KEYS = ("do", "on_enter", "on_exit")
_IDENTIFIER_PATTERN = re.compile(r"[+-]?0\d[\d._]*|\+\d{7,}")
"""A leading zero, or an international phone number."""
_HASH_PATTERN = re.compile(r" #[^\s#][^\r\n]*?(?=[ \t]+#\s|\s\s+#|\s*$)", re.MULTILINE)
"""What YAML reads as a comment but may be text, up to any comment that follows."""
_THOUSANDS_PATTERN = re.compile(r"[^\d,]*[1-9]\d{0,2}(,\d{3})+(\.\d+)?[^\d,]*")


def format_excerpt(text: str) -> str:
    """Return the start of a user's text, safe for a terminal."""
    return escape_control_characters(text[:200])


class TypedTextRestorer:
    """Edits a composed YAML tree in place, and collects a warning for each value that could be read in two ways.

    Free text is every value if `strings_only`, and otherwise a behaviour's `description` and its actions' `data`.
    """

    def __init__(self, text: str, origin: str, *, strings_only: bool) -> None:
        self.warnings: list[str] = []
        self._text, self._origin, self._strings_only = text, origin, strings_only
        self._visited: set[tuple[int, bool]] = set()

    def restore_tree(self, root: Node) -> None:
        """Process a whole document. Raise `InputError` for a key with no value in an action's `data`."""
        try:
            json.loads(self._text)
        except ValueError:  # only JSON is unambiguous
            if root is not None:
                self._visit_node(root, is_free_text=self._strings_only, in_action=False, in_brackets=False)

    def _visit_node(self, node: Node, *, is_free_text: bool, in_action: bool, in_brackets: bool) -> None:
        if (id(node), is_free_text) in self._visited:  # an alias
            return
        self._visited.add((id(node), is_free_text))
        if node.id == "scalar":
            if not node.style and node.value:
                self._restore_number(node, is_free_text=is_free_text)
                self._restore_hash(node, is_free_text=is_free_text, in_brackets=in_brackets)
            return
        if node.id == "sequence" and node.flow_style and is_free_text:
            self._restore_thousands(node)
        for key, value in node.value if node.id == "mapping" else [(None, item) for item in node.value]:
            name = key and key.value
            if key and is_free_text:
                self._check_has_value(key, value, in_braces=node.flow_style)
            self._visit_node(
                value,
                is_free_text=is_free_text
                or (name == "data" and in_action)
                or (name == "description" and value.id == "scalar"),
                in_action=in_action or name in _ACTION_KEYS,
                in_brackets=bool(node.flow_style),
            )

    def _check_has_value(self, key: Node, value: Node, *, in_braces: bool) -> None:
        """Any key is valid in free text, so `{text: Sorry, want a hint}` would silently be two keys."""
        if value.value != "" or value.style or not (self._strings_only or str(value.tag).endswith(":null")):
            return
        problem = f"{format_excerpt(repr(key.value))} is a key with no value"
        fix = ""
        if re.compile(r":[ \t]+#\S").match(self._text, key.end_mark.index):
            fix = "'#' starts a comment, so put text that has one in quotes"
        elif in_braces:
            fix = "a comma ends a value, so put text that has one in quotes"
        if not self._strings_only:
            fix = f"{fix and f'{fix}, or '}give it a value, which may be null"
            raise InputError(self._format_message(key, f"data: {problem}: {fix}"))
        if fix:
            self._add_warning(key, f"{problem}: {fix}")

    def _restore_number(self, node: Node, *, is_free_text: bool) -> None:
        typed = node.value
        has_explicit_tag = self._text[node.start_mark.index] == "!"
        if self._strings_only or has_explicit_tag or not str(node.tag).endswith((":int", ":float")):
            return
        if _IDENTIFIER_PATTERN.fullmatch(typed):
            node.tag = STRING_TAG
            if is_free_text:
                fix = f'write "{typed}" in quotes or, for a number, leave out its leading {typed.lstrip("-")[0]}'
                self._add_warning(node, f"{typed} is read as text: {fix}")
        elif is_free_text and not re.fullmatch(r"-?\d+(\.0|\.\d*[1-9])?", typed):
            fix = f'write "{typed}" in quotes, or the number in its shortest decimal form'
            self._add_warning(node, f"{typed} is read as a number, so the app does not get it as typed: {fix}")

    def _restore_hash(self, node: Node, *, is_free_text: bool, in_brackets: bool) -> None:
        match = _HASH_PATTERN.match(self._text, node.end_mark.index)
        if not match or str(node.tag) != STRING_TAG or node.value.endswith(match[0]):
            return
        suffix, is_number_sign = match[0].strip(), match[0][2].isdigit()
        fix = "put the whole text in quotes or, for a comment, put a space after '#'"
        if is_free_text and is_number_sign and not in_brackets:
            node.value += match[0]
            self._add_warning(node, f"{suffix!r} is read as part of the text: {fix}")
        elif is_free_text or is_number_sign:
            self._add_warning(node, f"{suffix!r} is read as a comment: {fix}")

    def _restore_thousands(self, sequence: Node) -> None:
        """Join items such as `1` and `000` that a thousands separator split."""
        runs: list[list[Node]] = []
        for item in sequence.value:
            if runs and self._is_split_number(runs[-1][-1], item):
                runs[-1].append(item)
            else:
                runs.append([item])
        has_spaced_commas = ", " in self._text[sequence.start_mark.index : sequence.end_mark.index]
        sequence.value = []
        for run in runs:
            typed = ",".join(item.value for item in run) if len(run) > 1 else ""
            is_thousands = _THOUSANDS_PATTERN.fullmatch(typed)
            fix = f'write "{typed}" in quotes for one item, or put a space after each comma for {len(run)}'
            if is_thousands and (has_spaced_commas or ",0" in typed):
                self._add_warning(run[0], f"{typed} is read as one item of text: {fix}")
                run[0].value, run[0].tag, run[0].end_mark = typed, STRING_TAG, run[-1].end_mark
                del run[1:]
            elif is_thousands or (typed and has_spaced_commas):
                self._add_warning(run[0], f"{typed} is read as {len(run)} items: {fix}")
            sequence.value += run

    def _is_split_number(self, left: Node, right: Node) -> bool:
        """Return whether two items are plain scalars with only a comma between two digits."""
        if not all(item.id == "scalar" and not item.style for item in (left, right)):
            return False
        return re.fullmatch(r"\d,\d", self._text[left.end_mark.index - 1 : right.start_mark.index + 1]) is not None

    def _add_warning(self, node: Node, message: str) -> None:
        self.warnings.append(self._format_message(node, escape_control_characters(message[:400])))

    def _format_message(self, node: Node, message: str) -> str:
        return f"{self._origin}, line {node.start_mark.line + 1}: {message}"
