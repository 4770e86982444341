"""Restrict each response, conversation and item that the upstream stores to the caller that created it.

Every caller reaches the upstream under one API key, so the upstream cannot tell them apart.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hci.auth import Grant

type JsonPairs = tuple[tuple[str, Any], ...]
"""A JSON object with its duplicate keys kept, since parsers disagree on which one counts."""


class NotOwnerError(Exception):
    """A request names an id that its caller did not create."""


class OwnerDatabaseError(Exception):
    """The database cannot be read or written."""


class OwnerStore:
    """The owners of the ids of one `upstream`, as SHA-256 digests in the SQLite file `path`, created on first use.

    An owner is a session, or else a role: all callers with the app token are one owner. The operator may use any id.
    """

    def __init__(self, path: Path, upstream: str) -> None:
        self._path, self._upstream = path, upstream
        self._connection: sqlite3.Connection | None = None

    def check_request(self, grant: Grant, path_id: str | None, body: bytes) -> None:
        """Raise `NotOwnerError` unless `grant` may use `path_id` and every id in `body`.

        Raise `ValueError` if `body` is neither empty nor a JSON object, since its ids cannot be checked then.
        """
        with self._open_transaction() as database:
            if grant.role == "operator":
                return
            references = [*([(path_id, True)] if path_id else []), *(_find_references(body) if body else [])]
            for id_, is_required in references:
                id_digest, owner_digest = self._build_row(id_, grant)
                row = database.execute("SELECT owner FROM owners WHERE id = ?", [id_digest]).fetchone()
                if row[0] != owner_digest if row else is_required:
                    raise NotOwnerError(id_)

    def record_reply(self, grant: Grant, lines: bytes, *, is_streamed: bool) -> None:
        """Make `grant` the owner of the response, conversation or output items in `lines` of a reply."""
        documents = [lines]
        if is_streamed:
            events = (line for line in lines.splitlines() if b'"response":' in line or b'"item":' in line)
            documents = [event.removeprefix(b"data:") for event in events]
        if rows := [self._build_row(id_, grant) for document in documents for id_ in _find_created_ids(document)]:
            with self._open_transaction() as database:
                database.executemany("INSERT OR REPLACE INTO owners VALUES (?, ?)", rows)

    def close(self) -> None:
        """Close the database, if it was opened."""
        if self._connection:
            self._connection.close()

    def _build_row(self, id_: str, grant: Grant) -> tuple[bytes, bytes]:
        """The owner's digest includes the id, so the file does not reveal which rows share an owner."""
        return _compute_digest(self._upstream, id_), _compute_digest(id_, grant.role, grant.session)

    @contextmanager
    def _open_transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
                connection = sqlite3.connect(self._path)
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "CREATE TABLE IF NOT EXISTS owners (id BLOB PRIMARY KEY, owner BLOB NOT NULL) WITHOUT ROWID"
                )
                self._connection = connection
            with self._connection:
                yield self._connection
        except (OSError, sqlite3.Error) as error:
            raise OwnerDatabaseError(
                f"cannot use {self._path} ({error}): set HCI_HOME to a writable directory"
            ) from None


def _compute_digest(*fields: str | None) -> bytes:
    return hashlib.sha256(json.dumps(fields).encode()).digest()


def _get_values(item: object, *names: str) -> list[Any]:
    """Return every value under these `names`, ignoring case as some servers do, if `item` is a `JsonPairs`."""
    return [value for name, value in item if name.casefold() in names] if isinstance(item, tuple) else []


def _find_references(body: bytes) -> Iterator[tuple[str, bool]]:
    """Yield each id in a request, and whether it must have a known owner. A complete item may have any new id."""
    try:
        request: JsonPairs = json.loads(body, object_pairs_hook=tuple)
    except RecursionError:
        raise ValueError("the body is nested too deeply") from None
    if not isinstance(request, tuple):
        raise ValueError("the body is not a JSON object")
    for reference in _get_values(request, "previous_response_id", "conversation"):
        yield from ((str(id_), True) for id_ in _get_values(reference, "id") or [reference] if id_)
    for items in _get_values(request, "input", "items"):
        for item in items if isinstance(items, list) else [items]:
            types = _get_values(item, "type")
            is_reference = "item_reference" in types or not (any(types) or _get_values(item, "role"))
            yield from ((str(id_), is_reference) for id_ in _get_values(item, "id") if id_)


def _find_created_ids(document: bytes) -> Iterable[str]:
    """Return the ids that the upstream generated. A reply also echoes the caller's own fields, such as `metadata`."""
    with suppress(ValueError, AttributeError, TypeError, RecursionError):
        fields = json.loads(document)
        created = fields.get("response") or fields.get("item") or fields
        outputs = [] if created.get("object") == "response.compaction" else created.get("output") or []
        return [id_ for item in [created, *outputs] if isinstance(id_ := item.get("id"), str)]
    return []
