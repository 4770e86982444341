"""Import the code that `--analyzer` and `--model` name. Importing runs it, so only a flag may name it."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from recognizer.errors import InputError
from recognizer.vocabulary import BUILT_IN, Vocabulary

CUSTOM_MODEL_PATTERN = re.compile(r"(.+\.py):(\w+)")
"""Matches a `--model` value of the form `file.py:function`."""


def load_analyzers(specs: Iterable[str] | None) -> list[Any]:
    """Return the class for each `module:Class` or `file.py:Class` in `specs`, or raise `InputError`."""
    modules: dict[str, ModuleType] = {}
    analyzers = []
    for spec in dict.fromkeys(specs or ()):
        location, _, name = spec.rpartition(":")
        try:
            if not location or not name.isidentifier():
                raise InputError("give a module or a file, and the class in it, as squint.py:Squint")
            if location not in modules:
                modules[location] = _import_module(location)
            analyzers.append(_get_analyzer(modules[location], name))
        except InputError as error:
            raise InputError(f"--analyzer {spec}: {error}") from None
    return analyzers


def load_model(spec: str) -> Any:
    """Return the function for a `spec` of the form `file.py:function`, and any other `spec` unchanged."""
    if not (match := CUSTOM_MODEL_PATTERN.fullmatch(spec)):
        return spec
    try:
        if not callable(function := getattr(_import_module(match[1]), match[2], None)) or isinstance(function, type):
            raise InputError(f"there is no function {match[2]} in it")
    except InputError as error:
        raise InputError(f"--model {spec}: {error}") from None
    return function


def load_vocabulary(specs: Iterable[str] | None, custom_cues: Path | None = None) -> Vocabulary:
    """Return the vocabulary of a recognizer with these analyzers and this cue file, without creating one."""
    analyzers = load_analyzers(specs)
    if custom_cues:
        from recognizer.custom_cues.cue_file import load_custom_cues

        analyzers.append(load_custom_cues(custom_cues))
    return BUILT_IN.with_analyzers(analyzers)


def _import_module(location: str) -> ModuleType:
    file = Path(location).expanduser().absolute() if location.endswith(".py") else None
    if file and not file.is_file():
        raise InputError("there is no such file")
    if (directory := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(directory)  # last, so that the user's files cannot shadow a library
    try:
        return _execute_file(file) if file else importlib.import_module(location)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}."):
            raise InputError("there is no such module: install it, or give the path of a .py file") from None
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        user_frames = [frame for frame in frames if frame.filename.startswith(directory)]
        line = f"{Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno}: " if user_frames else ""
        raise InputError(f"{line}{type(error).__name__}: {error}") from None


def _execute_file(file: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"hci_analyzer_{file.stem}", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # a dataclass looks itself up there
    spec.loader.exec_module(module)
    return module


def _get_analyzer(module: ModuleType, name: str) -> Any:
    if _is_analyzer(candidate := getattr(module, name, None)):
        return candidate
    if candidate is not None:
        raise InputError(f'{name} must be a class that declares its cues or gestures, as cues = {{"squint": "…"}}')
    available = [key for key, value in vars(module).items() if _is_analyzer(value)]
    raise InputError(f"there is no {name} in it" + (f": use {' or '.join(available)}" if available else ""))


def _is_analyzer(value: object) -> bool:
    return callable(value) and (hasattr(value, "cues") or hasattr(value, "gestures"))
