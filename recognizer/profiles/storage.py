"""Loading the versioned JSON files that hold fitted linear classifiers."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from recognizer.errors import InputError
from recognizer.text import read_text

MAX_FILE_LENGTH = 2_000_000

BoundedFloat = Annotated[float, Field(ge=-1e6, le=1e6)]


class StoredModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64")


class _FileHeader(StoredModel):
    format: str
    version: Annotated[int, Field(ge=1)]


class VersionedFile(_FileHeader):
    """Subclasses narrow `format` to a literal, and set the class variables."""

    latest_version: ClassVar[int]
    description: ClassVar[str]
    """The noun for this file in error messages."""
    command: ClassVar[str]
    """The command that writes it."""

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raise `InputError` if the file is missing, invalid, or of a later version."""
        if not path.is_file():
            raise InputError(f"no {cls.description} at {path}: make one with `{cls.command}`")
        try:
            text = read_text(path, MAX_FILE_LENGTH)
            header = _FileHeader.model_validate_json(text)
            if header.format == f"seen-hci {cls.description}" and header.version > cls.latest_version:
                raise InputError(f"{path} was made by a later release: upgrade seen-hci")
            return cls.model_validate_json(text)
        except ValidationError:
            raise InputError(f"{path} is damaged, or is not a {cls.description} made by `{cls.command}`") from None
