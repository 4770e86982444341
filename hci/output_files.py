"""Output files: written atomically, never over an input, and over any other file only with `--overwrite`."""

import io
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

from recognizer.errors import InputError

TEMPORARY_PREFIX = ".hci-tmp-"
PRIVATE_MODE = 0o600


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path | str]) -> None:
    """Raise `InputError` unless `outputs` are distinct files, and none is one of `inputs` under any name or link."""
    roles = {_get_file_identity(Path(path)): "an input" for path in inputs}
    for path in outputs:
        # Path.exists() would hide errors such as ENAMETOOLONG and EACCES.
        with translate_os_errors(path), suppress(FileNotFoundError, NotADirectoryError):
            if not stat.S_ISREG(mode := path.stat().st_mode):
                raise OSError("it is a directory" if stat.S_ISDIR(mode) else "it is not an ordinary file")
        if (identity := _get_file_identity(path)) in roles:
            raise InputError(f"cannot write {path}: it is also {roles[identity]}; choose another name")
        roles[identity] = "another output"


def check_overwrite(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` exists and `overwrite` is false."""
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path} exists: choose another name, or add --overwrite")


def _get_file_identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


class OutputFile:
    """A file to be written. The constructor raises `InputError` if it cannot be, so call it before any long work."""

    def __init__(self, path: Path, inputs: Iterable[Path | str] = (), *, overwrite: bool = False) -> None:
        check_outputs([path], inputs)
        check_overwrite(path, overwrite)
        self.path, self._target, self._overwrite = path, path.resolve(), overwrite
        with translate_os_errors(path):
            if not self._target.parent.is_dir():
                raise OSError(f"there is no directory {path.parent}")
            self.open_temporary_file().close()

    def open_temporary_file(self) -> IO[bytes]:
        """Open an anonymous file beside the output, for `write_atomically`. A killed process leaves no trace of it."""
        return tempfile.TemporaryFile(dir=self._target.parent, prefix=TEMPORARY_PREFIX)

    def write_atomically(self, content: IO[bytes]) -> None:
        """Write the output as a copy of the open file `content`."""
        with self.temporary_path() as path, path.open("wb") as file:
            content.seek(0)
            shutil.copyfileobj(content, file)

    @contextmanager
    def temporary_path(self, *, private: bool = False) -> Iterator[Path]:
        """Yield an empty file with the same suffix, which is renamed to the output if the block exits without an error.

        Only its owner can read it until then, and afterwards too if `private`. A killed process leaves it behind, so
        keep the block short.
        """
        target = self._target
        path = target.with_name(f"{TEMPORARY_PREFIX}{os.urandom(6).hex()}{self.path.suffix}")
        with translate_os_errors(self.path):
            path.touch(exist_ok=False)
            try:
                mode = (target if target.exists() else path).stat().st_mode  # a private file stays private
                path.chmod(PRIVATE_MODE)
                yield path
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
                check_overwrite(self.path, self._overwrite)  # the file may have been created since the first check
                path.chmod(PRIVATE_MODE if private else mode | stat.S_IWUSR)
                path.replace(target)
            finally:
                path.unlink(missing_ok=True)

    def open_unbuffered(self) -> io.FileIO:
        """Create the output at once, readable only by its owner, for a recording that must survive a killed process."""
        with translate_os_errors(self.path):
            if self._overwrite:
                self._target.unlink(missing_ok=True)
            return io.FileIO(self._target, "x+", opener=partial(os.open, mode=PRIVATE_MODE))


@contextmanager
def translate_os_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError`, such as a full disk, to an `InputError` that names `path` and not a temporary file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror.lower() if error.strerror else error}") from None
