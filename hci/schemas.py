"""The protocol's JSON Schemas, and the browser's types. `python -m hci.schemas docs/schema` writes both."""

import json
import re
import sys
from pathlib import Path
from typing import Any, get_args

from hci import protocol
from recognizer.vocabulary import Vocabulary

TYPESCRIPT_PATH = Path(__file__).parent / "client" / "messages.d.ts"
_TYPESCRIPT_TYPES = {"integer": "number", "object": "Record<string, unknown>"}
_OPTIONAL_FIELDS = ("source", "seq", "app", "person", "remembered")


def build_schemas() -> dict[str, dict[str, Any]]:
    """Return each schema by the name of its file."""
    hub = protocol.get_message_parser().json_schema(mode="serialization")
    hub["$defs"]["Vocabulary"]["description"] = Vocabulary.__doc__  # pydantic 2.12 leaves out a plain dataclass's
    return {
        "protocol-hub.json": _finalize_schema("What a hub sends", hub),
        "protocol-client.json": _finalize_schema("What a client sends", protocol.get_request_parser().json_schema()),
    }


def _finalize_schema(title: str, schema: dict[str, Any]) -> dict[str, Any]:
    for definition in schema["$defs"].values():
        if "type" in definition["properties"]:
            definition["required"] = ["type", *definition.get("required", ())]
        for field in definition["properties"].values():
            field.pop("title", None)
    title = f"{title}, in protocol {protocol.PROTOCOL}"
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}


def generate_typescript() -> str:
    """Return what a hub sends, as TypeScript."""
    lines = ["// Written by `python -m hci.schemas docs/schema`, from hci/protocol.py."]
    for name, definition in build_schemas()["protocol-hub.json"]["$defs"].items():
        lines += ["", f"/** {' '.join(definition['description'].split())} */", f"export interface {name} {{"]
        for key, field in definition["properties"].items():
            optional = key in _OPTIONAL_FIELDS and "default" in field
            lines += [f"  /** {field['description']} */"] if "description" in field else []
            lines.append(
                f"  {key}?: {_format_type(field.get('anyOf', [field])[0])};"
                if optional
                else f"  {key}: {_format_type(field)};"
            )
        lines.append("}")
    unions = {
        "Topic": map(json.dumps, protocol.TOPICS),
        "Command": map(json.dumps, get_args(protocol.Command)),
        "HubMessage": (kind.__name__ for kind in get_args(protocol.HubMessage)),
    }
    lines += (f"\nexport type {name} =\n  | " + "\n  | ".join(members) + ";" for name, members in unions.items())
    return re.sub(r"(?<=interface )Error\b|(?<=\| )Error\b", "ErrorMessage", "\n".join(lines)) + "\n"


def _format_type(schema: dict[str, Any]) -> str:
    match schema:
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": choices}:
            return " | ".join(map(_format_type, choices))
        case {"prefixItems": items}:
            return f"[{', '.join(map(_format_type, items))}]"
        case {"items": item}:
            return f"Array<{_format_type(item)}>"
        case {"additionalProperties": dict(value)}:
            names = schema.get("propertyNames")
            return (
                f"Record<{_format_type(names)}, {_format_type(value)}>"
                if names
                else f"Partial<Record<string, {_format_type(value)}>>"
            )
    return str(_TYPESCRIPT_TYPES.get(schema["type"], schema["type"]))


if __name__ == "__main__":
    for name, schema in build_schemas().items():
        Path(sys.argv[1], name).write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
    TYPESCRIPT_PATH.write_text(generate_typescript(), encoding="utf-8")
