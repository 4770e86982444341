"""A command's options from the environment and the settings file. docs/settings.md gives the rules.

Every setting is scoped to one command. The command function's signature is the schema.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from typer.models import OptionInfo

from hci.auth import get_home_directory
from hci.cli import commands
from hci.cli.options import RECOGNIZER_OPTIONS, RECTANGLE_OPTIONS, build_recognizer_settings
from hci.plugins import CUSTOM_MODEL_PATTERN
from recognizer.errors import InputError
from recognizer.text import escape_control_characters, read_text

VERSION = 1
MAX_FILE_CHARACTERS = 64_000

_SECRET_VARIABLES = {"token": "HCI_TOKEN", "upstream-key": "HCI_UPSTREAM_KEY", "password": "HCI_MQTT_PASSWORD"}
_FLAG_ONLY_OPTIONS = ("allow-remote", "analyzer", "operator", "overwrite")
"""Options that grant a permission for one run, or that run code, and so must not persist."""
_TOML_FIXES = {
    "\\": "put a path with backslashes in 'single quotes'",
    "```": "remove the ``` lines that came with it",
    "“": 'use straight "quotes"',
    "\u2018": 'use straight "quotes"',
    "\xa0": "replace the no-break spaces with plain ones",
}


class Setting(NamedTuple):
    """A valid value for the option `--key`."""

    key: str
    value: object
    origin: str
    """The variable or the file that gave it."""


class _CommandOption(NamedTuple):
    parameter: str
    kind: Any
    info: OptionInfo

    def has_type(self, kind: type) -> bool:
        """Whether `kind` appears anywhere in the type, as `list` and `Path` do in `list[Path] | None`."""
        parts = [self.kind]
        for part in parts:
            parts += get_args(part)
        return any(kind in (part, get_origin(part)) for part in parts)


def get_settings_path() -> Path:
    """Return the path of the settings file, which may not exist."""
    return Path(os.path.expanduser(os.environ.get("HCI_CONFIG") or get_home_directory() / "settings.toml"))  # noqa: PTH111


def load_settings(command: str) -> dict[str, Setting]:
    """Return the settings of `command` by parameter name, or raise `InputError`. Variables override the file."""
    options, path, settings = _get_options(command), get_settings_path(), {}
    for raw_key, value in _read_tables(path).get(command, {}).items():
        location = f"{path}: [{command}] {raw_key}"
        key = _resolve_key(raw_key, options, location, {key: key for key in options})
        if key in settings:
            raise InputError(f"{location}: this is set twice: keep one")
        settings[key] = Setting(key, _validate_value(options[key], value, location, path.absolute().parent), str(path))
    if os.environ.get("HCI_URL"):
        settings.pop("hub", None)
    spellings = {key: _format_variable_name(command, key) for key in options}
    prefix = _format_variable_name(command, "")
    # HCI_TRAIN_CUES_NAMES starts with the prefix of `train`, but belongs to `train-cues`.
    longer_names = [name for name in commands.list_names() if name.startswith(f"{command}-")]
    other_prefixes = tuple(_format_variable_name(name, "") for name in longer_names)
    for name, text in os.environ.items():
        is_own = name.startswith(prefix) and not name.startswith(other_prefixes)
        if is_own and text.strip() and name not in _SECRET_VARIABLES.values():
            key = _resolve_key(name.removeprefix(prefix), options, name, spellings)
            value = text.strip().split(os.pathsep) if options[key].has_type(list) else text.strip()
            settings[key] = Setting(key, _validate_value(options[key], value, name, Path()), name)
    return {options[key].parameter: setting for key, setting in settings.items()}


def describe_settings(command: str, used: Iterable[Setting]) -> Iterator[str]:
    """Yield a line on the `used` settings, and one per ignored variable. Values are omitted: they may be secret."""
    by_origin: dict[str, list[str]] = {}
    for setting in used:
        by_origin.setdefault(setting.origin, []).append(f"--{setting.key}")
    if by_origin:
        yield "using " + "; ".join(f"{', '.join(keys)} from {origin}" for origin, keys in by_origin.items())
    for key in _get_options(command):
        if key not in (*_SECRET_VARIABLES, *_FLAG_ONLY_OPTIONS) and os.environ.get(
            variable := _format_variable_name(key)
        ):
            yield f"{variable} is ignored: did you mean {_format_variable_name(command, key)}?"


def _format_variable_name(*words: str) -> str:
    return "_".join(["HCI", *words]).upper().replace("-", "_")


def _get_options(command: str) -> dict[str, _CommandOption]:
    """Return a command's options by their flags' names."""
    function, options = commands.load_command(command), {}
    for parameter, hint in get_type_hints(function, include_extras=True).items():
        if get_origin(hint) is Annotated and isinstance(info := hint.__metadata__[-1], OptionInfo):
            flag = info.default if isinstance(info.default, str) else parameter.replace("_", "-")
            options[flag.partition("/")[0].lstrip("-")] = _CommandOption(parameter, hint.__origin__, info)
    return options


def _read_tables(path: Path) -> dict[str, dict[str, object]]:
    """Return the file's tables. Anything outside a command's table is refused: it may be meant for this command."""
    if not os.environ.get("HCI_CONFIG") and not os.path.lexists(path):
        return {}
    tables = _parse_toml(path)
    if (version := tables.pop("version", VERSION)) not in (VERSION, str(VERSION)):
        raise InputError(f"{path}: version = {version!r}, but this release reads {VERSION}: upgrade seen-hci")
    names = commands.list_names()
    for name, table in tables.items():
        if name in names and not isinstance(table, dict) and name not in _SECRET_VARIABLES:
            raise InputError(f"{path}: {name} must be one table: write [{name}] on a line of its own")
        if not isinstance(table, dict):
            raise InputError(f"{path}: {name} is outside any table: put it under its command, such as [serve]")
        if name not in names:
            raise InputError(f"{path}: [{name}] is not a command: {_suggest_name(name, {n: f'[{n}]' for n in names})}")
    return tables


def _parse_toml(path: Path) -> dict[str, Any]:
    import re
    import tomllib

    text = read_text(path, MAX_FILE_CHARACTERS)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1]
        default_fix = 'write key = "text", key = 12 or key = true, under a line such as [serve]'
        fix = next((fix for character, fix in _TOML_FIXES.items() if character in line), default_fix)
        raise InputError(f"{path}: {error}: {'keep one' if str(error).startswith('Cannot') else fix}") from None


def _resolve_key(raw_key: str, options: dict[str, _CommandOption], location: str, spellings: dict[str, str]) -> str:
    key = raw_key.lower().replace("_", "-").lstrip("-")
    if key not in options:
        raise InputError(f"{location}: no such option: {_suggest_name(key, spellings)}")
    if key in _SECRET_VARIABLES:
        raise InputError(f"{location}: a secret is not a setting: put it in the variable {_SECRET_VARIABLES[key]}")
    if key in _FLAG_ONLY_OPTIONS:
        raise InputError(f"{location}: this must be asked for each time: remove it, and give --{key}")
    return key


def _suggest_name(raw_key: str, spellings: dict[str, str]) -> str:
    from difflib import get_close_matches

    if matches := get_close_matches(raw_key.lower(), spellings, n=1):
        return f"did you mean {spellings[matches[0]]}?"
    return f"use one of {', '.join(spellings.values())}" if spellings else "this command has none"


def _validate_value(option: _CommandOption, value: object, location: str, base_directory: Path) -> object:
    """Convert `value` to the option's type. Relative paths start at `base_directory`."""
    from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

    if option.parameter in RECTANGLE_OPTIONS and isinstance(value, list) and not _has_rectangle_text(value):
        value = ",".join(map(str, value))
    items = value if isinstance(value, list) else [value]
    for item in items:
        if isinstance(item, str) and escape_control_characters(item) != item:
            fix = _TOML_FIXES["\\"]
            raise InputError(f"{location}: this holds a control character: {fix}")
        if item == "":
            raise InputError(
                f"{location}: this is empty: give a value, or remove it"
            )  # an empty host means every address
        if isinstance(item, bool) and not option.has_type(bool):
            raise InputError(f"{location}: this takes a value, not true or false")
    if isinstance(value, str) and not option.info.case_sensitive:
        value = value.lower()
    constrained_type: Any = Annotated[option.kind, Field(ge=option.info.min, le=option.info.max)]
    adapter = TypeAdapter(constrained_type, config=ConfigDict(coerce_numbers_to_str=True))
    try:
        valid = adapter.validate_python(items if option.has_type(list) else value)
    except ValidationError as error:
        fix = "give true or false" if option.has_type(bool) else error.errors()[0]["msg"].lower()
        raise InputError(f"{location}: {'give a path in quotes' if option.has_type(Path) else fix}") from None
    if option.info in RECOGNIZER_OPTIONS:
        build_recognizer_settings(location, **{option.parameter: valid})
    if option.parameter == "model" and CUSTOM_MODEL_PATTERN.fullmatch(valid):
        raise InputError(f"{location}: this runs code, so it must be asked for each time: remove it, and give --model")
    if option.has_type(Path):
        return (
            [_resolve_path(path, base_directory) for path in valid]
            if option.has_type(list)
            else _resolve_path(valid, base_directory)
        )
    if option.parameter in ("source", "model") and os.path.isfile(file := _resolve_path(valid, base_directory)):  # noqa: PTH113
        return file
    return valid


def _has_rectangle_text(items: list[object]) -> bool:
    """Distinguish a list of whole rectangles, such as `["left=0,0,320,480"]`, from one rectangle's four numbers."""
    return any("," in str(item) for item in items)


def _resolve_path(path: Path | str, base_directory: Path) -> str:
    return str(base_directory / os.path.expanduser(path))  # noqa: PTH111, as Path's own raises for an unknown user
