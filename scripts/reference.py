"""Write docs/reference.md from the commands' options and the public names' docstrings: python -m scripts.reference"""

import inspect
import math
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import griffe
from pydantic.fields import FieldInfo
from typer.models import OptionInfo

from hci.cli import commands

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/reference.md"
PUBLIC: dict[str, tuple[str, ...]] = {
    "hci": (),
    "hci.chat": (),
    "behaviors": (),
    "behaviors.loading": ("read_yaml",),
    "behaviors.testing": ("play", "Outcome"),
    "recognizer": (),
    "recognizer.sources": (),
    "recognizer.script": ("play_script",),
    "recognizer.arrays": ("EVENT",),
    "recognizer.face.sighting": ("FaceFinder", "Face"),
    "recognizer.training.datasets.see": ("evaluate_see",),
}
"""The modules that users import from, each with its public names if it has no `__all__`."""
INTERNAL = {
    "*": "describe_unknown_key expand_shorthand find_reachable_states named required_names",
    "behaviors.Runner": "context get_idle_seconds iterate_conditions",
    "behaviors.Transition": "get_source_states",
    "behaviors.When": "blendshapes iterate_tree operands signals",
    "recognizer.face.sighting.Face": "box_size closeup covered eye marginal masked middle mirrored",
    "recognizer.Recognizer": "ensemble_outputs model_signatures",
    "recognizer.Sight": "cue_output ensemble_outputs frame gesture_durations",
}
"""Members of public classes that only our own code uses."""
MAX_SIGNATURE_WIDTH = 100
"""A longer signature gets a line for each parameter."""
PAGE_HEADER = """\
<!-- Made by `python -m scripts.reference`. Edit the options' help and the docstrings, not this page. -->
# Reference

Every command, and every public Python name. Names that are not here may change in any release. The hub's messages
are in [the protocol](protocol.md), and their classes in `hci.protocol`. Options can also come from
[variables and a settings file](settings.md). `hci --version` prints the installed version.
"""


class PublicName(NamedTuple):
    path: str
    """The dotted path that users import."""
    target: griffe.Object


@cache
def _load_packages() -> griffe.ModulesCollection:
    loader = griffe.GriffeLoader(search_paths=[ROOT], allow_inspection=False)
    for package in ("hci", "behaviors", "recognizer"):
        loader.load(package)
    return loader.modules_collection


def _resolve_alias(target: griffe.Object | griffe.Alias) -> griffe.Object:
    return target.final_target if isinstance(target, griffe.Alias) else target


def list_public_names(module: str) -> list[PublicName]:
    """Return a module's public names."""
    package = _load_packages()[module]
    return [
        PublicName(f"{module}.{name}", _resolve_alias(package[str(name)])) for name in PUBLIC[module] or package.exports
    ]


def list_members(name: PublicName) -> list[PublicName]:
    """Return a class's public methods, properties and attributes, with those that it inherits from our classes."""
    all_members = name.target.all_members if name.target.is_class else {}
    hidden = {*_get_fields(name), *INTERNAL.get(name.path, "").split(), *INTERNAL["*"].split()}
    members = {
        key: _resolve_alias(member)
        for key, member in all_members.items()
        if not key.startswith(("_", "model_")) and key not in hidden
    }
    return [
        PublicName(f"{name.path}.{key}", member)
        for key, member in members.items()
        if member.docstring or not _is_undeclared(member)
    ]


def _is_undeclared(member: griffe.Object) -> bool:
    """Return whether `member` is an attribute that is assigned but has no annotation."""
    return isinstance(member, griffe.Attribute) and not member.annotation


def _import_object(name: PublicName) -> Any:
    module, _, short_name = name.path.rpartition(".")
    return getattr(import_module(module), short_name)


def _get_fields(name: PublicName) -> dict[str, FieldInfo]:
    return getattr(_import_object(name), "model_fields", {})


def format_docstring(target: griffe.Object) -> str:
    """Return an object's docstring as Markdown, in which lines such as `url: the hub's address` make a list."""
    return re.sub(r"^(\w+): ", r"- `\1`: ", target.docstring.value, flags=re.MULTILINE) if target.docstring else ""


def _format_parameters(function: griffe.Function, *, typed: bool) -> Iterator[str]:
    starred = False
    for parameter in function.parameters:
        stars = {"variadic positional": "*", "variadic keyword": "**"}.get(
            parameter.kind.value if parameter.kind else "", ""
        )
        if parameter.kind is griffe.ParameterKind.keyword_only and not starred:
            yield "*"
        starred |= bool(stars) or parameter.kind is griffe.ParameterKind.keyword_only
        if parameter.name not in ("self", "cls"):
            annotation = f": {parameter.annotation}" if typed and parameter.annotation else ""
            default = "" if stars or parameter.default is None else f"{' = ' if annotation else '='}{parameter.default}"
            yield f"{stars}{parameter.name}{annotation}{default}"


def _format_signature(name: str, function: griffe.Function) -> str:
    parameters = list(_format_parameters(function, typed=True))
    returns = f" -> {function.returns}" if function.returns and function.name != "__init__" else ""
    line = f"{name}({', '.join(parameters)}){returns}"
    return (
        line
        if len(line) <= MAX_SIGNATURE_WIDTH
        else "".join([f"{name}(\n", *(f"    {text},\n" for text in parameters), ")", returns])
    )


def _escape_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def _format_member_row(target: griffe.Object) -> str:
    if isinstance(target, griffe.Function):
        parameters = ", ".join(_format_parameters(target, typed=False))
        call = f"{'await ' * ('async' in target.labels)}{target.name}({parameters})"
    else:
        annotation = getattr(target, "annotation", None)
        call = f"{target.name}: {annotation}" if annotation else target.name
    return f"| `{_escape_cell(call)}` | {_escape_cell(format_docstring(target))} |"


def _generate_python_entry(name: PublicName) -> Iterator[str]:
    target, short_name = name.target, name.path.rpartition(".")[2]
    yield f"### {name.path}"
    constructor = target.all_members.get("__init__") if target.is_class else target
    if (
        constructor
        and isinstance(function := _resolve_alias(constructor), griffe.Function)
        and "dataclass" not in target.labels
    ):
        yield f"```text\n{_format_signature(short_name, function)}\n```"
    yield format_docstring(target)
    rows = [_format_field_row(name, *field) for field in _get_fields(name).items()]
    rows += [_format_member_row(member.target) for member in list_members(name)]
    if rows:
        yield "\n".join(["| Member | What it is or does |", "|---|---|", *rows])


def _format_field_row(model: PublicName, name: str, field: FieldInfo) -> str:
    declaring_class = next(kind for kind in _import_object(model).__mro__ if name in inspect.get_annotations(kind))
    text = field.description or format_docstring(
        _load_packages()[f"{declaring_class.__module__}.{declaring_class.__qualname__}.{name}"]
    )
    default = f" = {field.default!r}" if isinstance(field.default, str | int | float) else ""
    return f"| `{_escape_cell(name + default)}` | {_escape_cell(text)} |"


def _get_choices(kind: object) -> list[str]:
    parts = get_args(kind)
    return list(parts) if get_origin(kind) is Literal else [choice for part in parts for choice in _get_choices(part)]


def _format_option_row(parameter: inspect.Parameter) -> str:
    kind, info = get_args(parameter.annotation)
    value = info.metavar or "|".join(_get_choices(kind)) or parameter.name.upper()
    if isinstance(info, OptionInfo):
        flags = [flag for flag in (info.default, *(info.param_decls or ())) if isinstance(flag, str)]
        flags = flags or [f"--{parameter.name.replace('_', '-')}"]
        value = f"{', '.join(flags)} {'' if bool in (kind, *get_args(kind)) else value}".strip()
    elif "list[" in str(kind) and not info.metavar:
        value += "..."
    default = "required" if parameter.default is parameter.empty else parameter.default
    omit_default = default is None or default is False or default in ("", math.inf)
    default_cell = "" if omit_default else _escape_cell(str(default))
    return f"| `{_escape_cell(value)}` | {default_cell} | {_escape_cell(info.help or '')} |"


def _generate_command_entry(name: str) -> Iterator[str]:
    command = commands.load_command(name)
    yield f"### hci {name}"
    yield inspect.getdoc(command) or ""
    parameters = inspect.signature(command, eval_str=True).parameters.values()
    if rows := [
        _format_option_row(parameter) for parameter in parameters if get_origin(parameter.annotation) is Annotated
    ]:
        yield "\n".join(["| Argument or option | Default | What it does |", "|---|---|---|", *rows])


def build_page() -> str:
    """Return the whole page."""
    contents = [
        "- Commands: " + ", ".join(f"[{name}](#hci-{name})" for name in commands.list_names()),
        "- Python: " + ", ".join(f"[{module}](#module-{module.replace('.', '')})" for module in PUBLIC),
    ]
    parts = [PAGE_HEADER.strip(), "\n".join(contents), "## Commands"]
    parts += [part for name in commands.list_names() for part in _generate_command_entry(name)]
    seen: dict[str, str] = {}
    for module in PUBLIC:
        parts.append(f"## Module {module}")
        for name in list_public_names(module):
            if (first := seen.setdefault(name.target.path, name.path)) == name.path:
                parts += _generate_python_entry(name)
            else:
                parts += [f"### {name.path}", f"The same as [`{first}`](#{first.replace('.', '').lower()})."]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build_page(), encoding="utf-8", newline="\n")
