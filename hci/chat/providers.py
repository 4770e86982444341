"""The APIs that the proxy speaks: what differs between them, and the routes that their clients call."""

import re
from collections.abc import Container
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, Literal
from urllib.parse import urlsplit

from recognizer.errors import InputError

type Provider = Literal["openai", "anthropic", "ollama"]


@dataclass(frozen=True, slots=True)
class Dialect:
    """The JSON keys of one chat route."""

    turns_key: str = "messages"
    """The request's key for the chat so far."""
    part_type: str = "text"
    """The type of a part that holds the user's text."""
    text_key: str = "content"
    """The key of the text in a reply that is not streamed."""
    streamed_text_key: str = "content"
    has_thinking_signatures: bool = False


CHAT_ROUTES = {
    "/v1/chat/completions": Dialect(),
    "/v1/responses": Dialect(turns_key="input", part_type="input_text", text_key="text", streamed_text_key="delta"),
    "/v1/messages": Dialect(text_key="text", streamed_text_key="text", has_thinking_signatures=True),
    "/api/chat": Dialect(),
}
TOKEN_COUNT_ROUTES = {"/v1/messages/count_tokens": CHAT_ROUTES["/v1/messages"]}
"""These get the stored notes too, since the thinking blocks in them are bound to those."""
STORAGE_PATH_PREFIXES = ("/v1/responses", "/v1/conversations")
"""Routes under these can name something that the upstream stores."""
CREATION_PATHS = ("/v1/responses", "/v1/responses/compact", "/v1/conversations")

_RESPONSE, _CONVERSATION = r"/v1/responses/{id:[\w=+:-]+}", r"/v1/conversations/{id:[\w=+:-]+}"
# Nothing here changes the upstream's models or reaches its files, since pages hold the app token.
AUXILIARY_ROUTES = {
    "/v1/embeddings": ["POST"],
    "/v1/models": ["GET"],
    r"/v1/models/{name:(?!.*\.\.)[\w.:/@%-]+}": ["GET"],
    "/v1/responses/compact": ["POST"],
    "/v1/responses/input_tokens": ["POST"],
    _RESPONSE: ["GET", "DELETE"],
    _RESPONSE + "/cancel": ["POST"],
    _RESPONSE + "/input_items": ["GET"],
    "/v1/conversations": ["POST"],
    _CONVERSATION: ["GET", "POST", "DELETE"],
    _CONVERSATION + "/items": ["GET", "POST"],
    _CONVERSATION + r"/items/{item:[\w=+:-]+}": ["GET", "DELETE"],
    "/v1/messages/count_tokens": ["POST"],
    "/api/embed": ["POST"],
    "/api/embeddings": ["POST"],
    "/api/generate": ["POST"],
    "/api/show": ["POST"],
    "/api/ps": ["GET"],
    "/api/tags": ["GET"],
    "/api/version": ["GET"],
}

_ANTHROPIC_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    502: "api_error",
}


def detect_provider(path: str, headers: Container[str]) -> Provider:
    """Return the request's provider. Only a header distinguishes Anthropic's `/v1/models` from OpenAI's."""
    if path.startswith("/api/"):
        return "ollama"
    return "anthropic" if path.startswith("/v1/messages") or "anthropic-version" in headers else "openai"


def build_upstream_url(upstream: str, path: str) -> str:
    """Return where `path` goes: `/v1/…` under the upstream's base URL, and `/api/…` under that URL less its `/v1`."""
    return upstream.removesuffix("/v1") + path if path.startswith("/api/") else upstream + path.removeprefix("/v1")


def build_key_headers(provider: Provider, key: str) -> dict[str, str]:
    """Return the headers that present the upstream's key. Servers of Anthropic's API differ in which they read."""
    return {"authorization": f"Bearer {key}"} | ({"x-api-key": key} if provider == "anthropic" else {})


def build_error_body(provider: Provider, status: int, code: str, text: str) -> dict[str, Any]:
    """Return one of the proxy's own errors, in the shape that the provider's client reads."""
    if provider == "ollama":
        return {"error": text}
    if provider == "anthropic":
        error_type = _ANTHROPIC_ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": error_type, "message": text}}
    error_type = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": text, "type": error_type, "code": code}}


def endpoint_url(text: str, *, allow_remote: bool = False) -> str:
    """Return the base URL that `text` stands for, with no closing slash. It looks nothing up and connects nowhere.

    Raise `InputError` if `text` is no such URL, holds a password, or leads beyond loopback without `allow_remote`.
    """
    try:
        url = urlsplit(text.strip())
        is_valid = url.scheme in ("http", "https") and url.port != 0 and not (url.query or url.fragment)
    except ValueError:
        is_valid = False
    if not is_valid or not url.hostname:  # `text` is not quoted, since it may hold a key
        raise InputError("the model's address must be a base URL with no query, such as http://127.0.0.1:11434/v1")
    if "@" in url.netloc:
        raise InputError("the model's address must hold no user or password: put its key in HCI_UPSTREAM_KEY")
    if not allow_remote and not _is_loopback(url.hostname):
        raise InputError(
            f"{url.hostname!r} is not a loopback address, so emotions would leave this device: "
            "pass --allow-remote if the user has agreed to that"
        )
    path = re.sub(r"/(chat/completions|responses|messages|api/chat)$", "", url.path.rstrip("/"))
    return f"{url.scheme}://{url.netloc}{path or '/v1'}"


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
