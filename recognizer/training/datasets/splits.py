"""Splitting data so that no image, and no identifiable person, is in two splits."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path

from recognizer.emotions import Emotion
from recognizer.training.datasets.base import Item, Split, describe_skipped

TEST_FRACTION, VALIDATION_FRACTION = 0.2, 0.1
"""The fractions that `assign_splits_by_hash` holds out."""
_WORDS: dict[Split, str] = {
    "test": "(public|private)?test(ing)?",
    "validation": "val|valid|validation|dev",
    "train": "train(ing)?",
}
"""Patterns of split names. A duplicate stays in the earliest of these splits."""
FINGERPRINT_BYTES = 1 << 20
"""Number of leading bytes that, with the file size, identify a duplicate."""


@dataclass(frozen=True, slots=True)
class LabeledFile:
    """A photo or clip, with its split and its person where they are known."""

    path: Path
    name: str
    label: Emotion
    split: Split | None
    person: str | None
    content: bytes
    """Its `compute_fingerprint`."""


def parse_split_name(name: str) -> Split | None:
    """Return the split that a name such as `Training`, `val_set` or `PublicTest` stands for."""
    letters = re.sub(r"[\W_]", "", name.lower())
    return next((s for s, words in _WORDS.items() if re.fullmatch(f"({words})(set|data|images)?", letters)), None)


def compute_digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=12).digest()


def compute_fingerprint(path: Path) -> bytes:
    with path.open("rb") as file:
        return compute_digest(file.read(FINGERPRINT_BYTES) + b"%d" % path.stat().st_size)


def assign_splits_by_hash(keys: Iterable[bytes], *, test: bool = True) -> dict[bytes, Split]:
    """Assign each key a split by its hash, which is stable as data is added. Train and test get at least one."""
    hashed_splits = {key: int.from_bytes(compute_digest(key)[:6]) / 2**48 for key in keys}
    edge = TEST_FRACTION * test
    parts: dict[bytes, Split] = {
        key: "test" if hash_value < edge else "validation" if hash_value < edge + VALIDATION_FRACTION else "train"
        for key, hash_value in hashed_splits.items()
    }
    if hashed_splits:
        if test:
            parts[min(hashed_splits, key=hashed_splits.__getitem__)] = "test"
        parts[max(hashed_splits, key=hashed_splits.__getitem__)] = "train"
    return parts


def remove_duplicates(items: Sequence[Item], digests: Sequence[bytes]) -> tuple[list[Item], list[str]]:
    """Keep a duplicated image in one split: test, else validation. Return the items and a note on the others."""
    owning_splits: dict[bytes, Split] = {}
    for split in reversed(_WORDS):
        owning_splits |= {key: split for item, key in zip(items, digests, strict=True) if item.split == split}
    is_kept_by_item = [(item, owning_splits[key] == item.split) for item, key in zip(items, digests, strict=True)]
    copies = [item.name for item, is_kept in is_kept_by_item if not is_kept]
    return [item for item, is_kept in is_kept_by_item if is_kept], describe_skipped(
        copies, "an exact copy of what is held out"
    )


def split_files(files: Sequence[LabeledFile]) -> tuple[list[Item], list[str]]:
    """Follow the files' own split, and split the rest by hash: of the person if known, else of the image."""
    given, people = {file.split for file in files}, {file.person for file in files} - {None}
    has_identities = len(people) > 1
    keys = [file.person.encode(errors="replace") if has_identities and file.person else file.content for file in files]
    unassigned_splits = assign_splits_by_hash(key for key, file in zip(keys, files, strict=True) if not file.split)
    training = [key for key, file in zip(keys, files, strict=True) if file.split == "train"]
    training_splits = {} if "validation" in given else assign_splits_by_hash(training, test=False)
    items, parts = [], defaultdict(set)
    for key, file in zip(keys, files, strict=True):
        split = training_splits.get(key, "train") if file.split == "train" else file.split or unassigned_splits[key]
        items.append(Item(file.name, split, file.label, file.path, is_tight_crop=None))
        parts[file.person].add(split)
    items, notes = remove_duplicates(items, [file.content for file in files])
    if unknown := sum(not (has_identities and file.person) for file in files):
        which = "the files" if unknown == len(files) else f"{unknown:,} of the files"
        fix = "a directory for each person, as in happy/anna/1.jpg, would keep them apart"
        notes.append(f"nothing tells people apart in {which}, so one may be both learned and tested on: {fix}")
    if has_identities and (shared := sorted(person for person, splits in parts.items() if person and len(splits) > 1)):
        notes.append(
            f"{len(shared)} of the people, such as {shared[0]}, are in two splits, so metrics will be optimistic"
        )
    elif has_identities:
        notes.append(f"kept {len(people):,} people apart, such as {min(map(str, people))}")
    return items, notes


CK_PLUS = r"(S\d{3})_\d{3}"
RAVDESS = r"(?:0\d-){6}(\d\d)"
_NAMES = {
    "": CK_PLUS,
    "JAFFE ": r"([A-Z]{2})[._-](?:AN|DI|FE|HA|NE|SA|SU)\d",
    "actor ": RAVDESS,
    "CREMA-D ": r"(\d{4})_[A-Z]{3}_[A-Z]{3}_",
    "KDEF ": r"[AB]([FM]\d\d)(?:AF|AN|DI|HA|NE|SA|SU)",
    "person ": r"(?i:person|subject|actor|participant|[ps])[ _-]?(\d+)[ _.-]",
}
_PATTERNS = {prefix: re.compile(pattern) for prefix, pattern in _NAMES.items()}


def identify_person(name: str, above: Sequence[str], below: Sequence[str]) -> str | None:
    """Return the person by a file's name, or else by the directory just above or just below its emotion's."""
    for prefix, pattern in _PATTERNS.items():
        if match := pattern.match(name):
            return prefix + match[1]
    return next((f"{directory}/" for directory in (*above[-1:], *below[:1]) if not parse_split_name(directory)), None)
