"""Load a definition from a file, text or untrusted data. Each error is one line that gives its location."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from behaviors.field_types import DefinitionError
from behaviors.size_limits import MAX_TEXT, check_tree_size
from behaviors.yaml_text import Node, format_excerpt
from recognizer.errors import InputError
from recognizer.text import read_text

type WarningCallback = Callable[[str], object]

_MESSAGES_BY_ERROR_TYPE = {
    "missing": "this key is missing",
    "model_type": "expected a mapping of keys to values",
    "dict_type": "expected a mapping of keys to values",
    "list_type": "expected a list",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "too_short": "this is empty",
    "too_long": "this has {actual_length} items, and the limit is {max_length}",
}


def log_warning(message: str) -> None:
    """Log a warning about an ambiguous value."""
    logging.getLogger("behaviors").warning("%s", message)


def read_yaml(path: Path, limit: int = MAX_TEXT, *, warn: WarningCallback = log_warning) -> object:
    """Return an app's own YAML file as lists, dictionaries and strings: `0.50`, `no` and `desk #2` stay as typed.

    It may hold `limit` characters, with its aliases expanded. An error raises `InputError` with its line. `warn` gets
    the line and the fix for each ambiguous value; by default they are logged.
    """
    from behaviors.yaml_parser import parse_yaml

    return parse_yaml(read_text(path, limit), str(path), limit, warn, strings_only=True)[0]


def load_file[M: BaseModel](model: type[M], path: Path, context: object, warn: WarningCallback) -> M:
    """As `parse_text`, for a file. Its stem is the default `name`."""
    return parse_text(model, read_text(path, MAX_TEXT), context, warn, str(path), {"name": path.stem})


def parse_text[M: BaseModel](
    model: type[M],
    text: str,
    context: object,
    warn: WarningCallback,
    origin: str = "behaviour",
    defaults: Mapping[str, str] = {},
) -> M:
    """Validate YAML or JSON text. `context` goes to the model's validators, and `origin` starts each message."""
    from behaviors.yaml_parser import parse_yaml  # deferred, because the YAML library is slow to import

    data, root = parse_yaml(text, origin, MAX_TEXT, warn, strings_only=False)
    return _validate_model(model, {**defaults, **data} if isinstance(data, dict) else data, origin, root, context)


def validate_data[M: BaseModel](model: type[M], data: object, origin: str = "behaviour", context: object = None) -> M:
    """As `parse_text`, for parsed data."""
    data = dict(data) if isinstance(data, Mapping) else data
    try:
        check_tree_size(data, _get_value_content, MAX_TEXT)
    except DefinitionError as error:
        raise InputError(f"{origin}: {error}") from None
    return _validate_model(model, data, origin, None, context)


def _validate_model[M: BaseModel](model: type[M], data: object, origin: str, root: Node, context: object) -> M:
    if not isinstance(data, dict):
        raise InputError(f"{origin}: expected keys such as 'name', 'states' and 'transitions', but found none")
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        first = next((item for item in error.errors() if item["loc"] != ("initial",)), error.errors()[0])
    details = first.get("ctx", {})
    location = [key for key in (*first["loc"], *getattr(details.get("error"), "location", ())) if key != "[key]"]
    message = details.get("error") or _MESSAGES_BY_ERROR_TYPE.get(first["type"], "").format(**details)
    line = f", line {_find_line_number(root, location)}" if root and location else ""
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in location).removeprefix(".")
    raise InputError(
        ": ".join(filter(None, (origin + line, format_excerpt(path), str(message or first["msg"].lower()))))
    )


def _get_value_content(value: object) -> Iterable[object] | str:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, str | list | tuple) else ""


def _find_line_number(node: Node, location: Sequence[str | int]) -> int:
    """Return the line of the deepest node on the path `location`. Short forms omit levels, so skip missing keys."""
    line: int = node.start_mark.line
    for key in location:
        if node.id == "mapping":
            matches = [(name, value) for name, value in node.value if name.value == key]
        elif node.id == "sequence":
            matches = [(item, item) for index, item in enumerate(node.value) if key in (index, *_get_item_names(item))]
        else:
            break
        if matches:
            line, node = matches[0][0].start_mark.line, matches[0][1]
    return line + 1


def _get_item_names(item: Node) -> list[object]:
    """Return the names that can identify an item in a list of states."""
    if item.id == "mapping":
        return [value.value if name.value == "name" else name.value for name, value in item.value]
    return [item.value]
