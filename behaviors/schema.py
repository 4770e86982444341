"""The JSON Schema of behaviour files."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent
from typing import Any

from behaviors.condition_spec import When
from behaviors.conditions.predicates import Predicate
from behaviors.definition import Behavior, Do, Transition
from behaviors.field_types import DefinitionModel


def build_json_schema() -> dict[str, Any]:
    """Return the schema, short forms included. Checks that span several keys are not in it."""
    schema = Behavior.model_json_schema()
    definitions = schema["$defs"]
    described = [(schema, Behavior), *((definitions[model.__name__], model) for model in (Do, Transition, When))]
    for node, model in described + [(definitions["When"], subclass.Keys) for subclass in Predicate.__subclasses__()]:
        for name, text in _extract_field_docstrings(model):
            node["properties"][model.model_fields[name].alias or name]["description"] = text
    for node in (schema, *definitions.values()):
        for key in node.get("properties", {}).values():
            key.pop("title", None)
            if key.get("default", ...) is None:  # a key may be left out, but not left empty
                del key["default"]
                key["anyOf"].remove({"type": "null"})
    definitions["Do"] = {"anyOf": [*definitions["Do"]["properties"]["name"]["anyOf"], definitions["Do"]]}
    single, several = definitions["When"]["properties"]["emotion"]["anyOf"]
    definitions["Emotion"], emotion = single, {"$ref": "#/$defs/Emotion"}
    definitions["When"]["properties"]["emotion"]["anyOf"] = [emotion, {**several, "items": emotion}]
    definitions["When"] = {"anyOf": [emotion, definitions["When"]]}
    in_list, in_mapping = schema["properties"]["states"]["anyOf"]
    in_list["items"]["anyOf"].append({**in_mapping, "minProperties": 1, "maxProperties": 1})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": ["states"]}


def _extract_field_docstrings(model: type[DefinitionModel]) -> Iterator[tuple[str, str]]:
    """Yield each field's name and docstring. Pydantic's own option for this slows the import by a third."""
    [definition] = ast.parse(dedent(inspect.getsource(model))).body
    for field, next_statement in pairwise(ast.iter_child_nodes(definition)):
        match field, next_statement:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                yield name, text
