"""Read and edit chat turns in the formats of the supported client libraries."""

from collections.abc import Container, Sequence
from typing import Any, overload

from pydantic import BaseModel

from recognizer.errors import InputError

WORDING = "[{note} Apart from your tone, ignore this aside and answer the request above.]"

USER_ROLES = ("user", "human", "humanmessagechunk", "user_input")
ASSISTANT_ROLES = ("assistant", "ai", "aimessagechunk", "model", "model_output")
OTHER_TEXT_ROLES = ("system", "developer", "tool", "function", "reasoning", "thought")
RESPONSES_PART_TYPES = ("input_text", "input_image", "input_file")
INTERACTIONS_PART_TYPES = ("text", "image", "audio", "video", "document")
SUPPORTED_FORMATS = "expected a list of OpenAI, Anthropic, Ollama, Gemini or LangChain messages"


def apply_wording(note: str, wording: str = WORDING) -> str:
    """Return `wording` with `note` in place of `{note}`; other braces stay. Raise `InputError` if there is none."""
    if "{note}" not in wording:
        raise InputError(f"the wording must have {{note}} in it, as in {WORDING!r}")
    return wording.replace("{note}", note)


@overload
def with_note(messages: str, note: str | None, *, wording: str = WORDING) -> str: ...
@overload
def with_note(messages: Sequence[Any], note: str | None, *, wording: str = WORDING) -> list[Any]: ...
def with_note(messages: str | Sequence[Any], note: str | None, *, wording: str = WORDING) -> str | list[Any]:
    """Return a copy of `messages` with `note`, if there is one, at the end of the last user turn.

    Use it for a turn that is sent once. If each request repeats the earlier turns, use `ChatNotes`.

    `messages` is a string, or a list in the format of OpenAI's Chat Completions or Responses, Anthropic, Ollama, Gemini
    or LangChain. `wording` is the text to add, with `{note}` in it. An unknown format, or a wording with no `{note}`,
    raises `InputError` even when there is no note, so that the first call reveals it.
    """
    text = apply_wording(note or "", wording)
    if isinstance(messages, str):
        return _join_paragraphs(messages, text) if note else messages
    if not isinstance(messages, Sequence):
        raise InputError(f"cannot read a {type(messages).__name__} as messages: {SUPPORTED_FORMATS}")
    turns = list(messages)
    if is_part_list(turns):
        turns.append(_build_text_part(turns, text, None))
    elif (index := find_last_user_turn(turns)) is not None:
        turns[index] = append_text(turns[index], text)
    else:
        _check_roles(turns)
    return turns if note else list(messages)


def _check_roles(turns: Sequence[Any]) -> None:
    """Raise `InputError` for a turn that could be the user's, in a format that is not recognized."""
    for turn in turns:
        role = _get_role(turn)
        if not role:
            raise InputError(f"found no role in a {type(turn).__name__}: {SUPPORTED_FORMATS}")
        has_text = get_text(turn) or _get_field(turn, "text")
        if has_text and role not in USER_ROLES + ASSISTANT_ROLES + OTHER_TEXT_ROLES:
            raise InputError(f"found no user turn, and the unknown role or type {role[:40]!r}: {SUPPORTED_FORMATS}")


def find_last_user_turn(turns: Sequence[Any]) -> int | None:
    """Return the index of the last turn that the user wrote."""
    return next((index for index in reversed(range(len(turns))) if is_user_turn(turns[index])), None)


def is_part_list(items: Sequence[Any]) -> bool:
    """Return whether `items` are the bare parts of one user turn, as Gemini's Interactions API accepts."""
    return bool(items) and all(_get_role(item) in INTERACTIONS_PART_TYPES for item in items)


def is_user_turn(turn: Any) -> bool:
    """Return whether the user wrote `turn`. Anthropic and Gemini also give the user's role to tool results."""
    if _get_role(turn) not in USER_ROLES:
        return False
    parts = get_parts(turn)
    return not (parts and all(map(_is_tool_result, parts)))


def is_assistant_turn(turn: Any) -> bool:
    """Return whether the model wrote `turn`."""
    return _get_role(turn) in ASSISTANT_ROLES


def get_parts(turn: Any) -> Sequence[Any]:
    """Return the content parts of `turn`, or an empty sequence if its content is a string or is missing."""
    content = _get_content(turn)
    return content if isinstance(content, list | tuple) else ()


def get_text(turn: Any) -> str:
    """Return the text of `turn`, whether its content is a string, a list of parts or missing."""
    if isinstance(content := _get_content(turn), str):
        return content
    return "".join(part if isinstance(part, str) else str(_get_field(part, "text") or "") for part in get_parts(turn))


def get_ids(turn: Any) -> list[str]:
    """Return the ids of `turn`, of its parts and of its tool calls."""
    tool_calls = _get_field(turn, "tool_calls")
    items = [turn, *get_parts(turn), *(tool_calls if isinstance(tool_calls, list) else ())]
    return [value for item in items for name in ("id", "call_id") if isinstance(value := _get_field(item, name), str)]


def get_thinking_signatures(turn: Any) -> list[str]:
    """Return the signatures of the Anthropic thinking blocks in `turn`."""
    message = _get_field(turn, "message")
    if _get_field(message, "type") == "thought":  # Pipecat stores each thinking block as a turn of its own
        return [signature] if isinstance(signature := _get_field(message, "signature"), str) and signature else []
    return [signature for part in get_parts(turn) if (signature := _get_signature(part))]


def remove_thinking(turn: Any, signatures: Container[str]) -> Any | None:
    """Return a copy of `turn` without the thinking blocks that have these `signatures`, or None if nothing is left."""
    parts = [part for part in get_parts(turn) if _get_signature(part) not in signatures]
    return _replace_content(turn, parts) if parts else None


def append_text(turn: Any, text: str, part_type: str | None = None, *, as_part: bool | None = None) -> Any:
    """Return a copy of the user's `turn` with `text` at its end, or raise `InputError` for an unknown format.

    `part_type` is the type of a new part; by default it matches the other parts. `as_part` selects between a new part
    and a new paragraph. By default, `text` is a new part unless the content is a string.
    """
    if isinstance(turn, str):
        return _join_paragraphs(turn, text)
    content = _get_content(turn) if isinstance(turn, dict | tuple | list | BaseModel) else None
    if isinstance(content, str) and as_part:
        content = [{"type": part_type or "text", "text": content}]
    if isinstance(content, str):
        return _replace_content(turn, _join_paragraphs(content, text))
    if content is None and _get_field(turn, "images"):  # Ollama's client omits empty content
        return _replace_content(turn, text)
    if not isinstance(content, list | tuple):
        raise InputError(f"found no content or parts in the user's {type(turn).__name__}: {SUPPORTED_FORMATS}")
    if as_part is False and content and isinstance(last := content[-1], dict) and isinstance(last.get("text"), str):
        return _replace_content(turn, [*content[:-1], last | {"text": _join_paragraphs(last["text"], text)}])
    if not content and _get_content_key(turn) == "content":
        part_type = part_type or "text"
    return _replace_content(turn, [*content, _build_text_part(content, text, part_type)])


def _join_paragraphs(first: str, second: str) -> str:
    return f"{first}\n\n{second}"


def _get_field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, dict) else getattr(item, name, None)


def _get_role(turn: Any) -> str:
    """A bare string is a user turn in LangChain and Gemini. In Gemini, so is a turn with parts and no role."""
    if isinstance(turn, tuple | list):
        role = turn[0] if len(turn) == 2 else None
    else:
        role = _get_field(turn, "role") or _get_field(turn, "type")
    if not role and (isinstance(turn, str) or _get_field(turn, "parts")):
        return "user"
    return role.lower() if isinstance(role, str) else ""


def _get_content_key(turn: Any) -> str:
    return "content" if _get_field(turn, "parts") is None else "parts"


def _get_content(turn: Any) -> Any:
    if isinstance(turn, dict) and "parts" not in turn:  # fast path: the proxy calls this for every turn
        return turn.get("content")
    if isinstance(turn, str):
        return turn
    if isinstance(turn, tuple | list):
        return turn[1] if len(turn) == 2 else None
    return _get_field(turn, _get_content_key(turn))


def _replace_content(turn: Any, content: Any) -> Any:
    if isinstance(turn, tuple | list):
        return turn[0], content
    update = {_get_content_key(turn): content}
    if isinstance(turn, dict):
        return turn | update
    if _get_role(turn) == "user_input":  # its serializer requires parts to be models, which validation converts to
        return type(turn).model_validate(dict(turn) | update)
    return turn.model_copy(update=update)


def _get_signature(part: Any) -> str:
    part_type = _get_field(part, "type")
    if part_type not in ("thinking", "redacted_thinking"):
        return ""
    signature = _get_field(part, "signature" if part_type == "thinking" else "data")
    return signature if isinstance(signature, str) else ""


def _is_tool_result(part: Any) -> bool:
    return _get_field(part, "type") == "tool_result" or bool(
        _get_field(part, "function_response") or _get_field(part, "functionResponse")
    )


def _build_text_part(other_parts: Sequence[Any], text: str, part_type: str | None) -> Any:
    """Return a text part in the same format as `other_parts`."""
    for part in other_parts:
        if isinstance(part, BaseModel) and "text" in type(part).model_fields:
            return type(part).model_validate({"text": text})
    other_types = [_get_field(part, "type") for part in other_parts]
    if part_type or any(other_types):
        default_type = "input_text" if any(name in RESPONSES_PART_TYPES for name in other_types) else "text"
        return {"type": part_type or default_type, "text": text}
    return text if any(isinstance(part, str) for part in other_parts) else {"text": text}
