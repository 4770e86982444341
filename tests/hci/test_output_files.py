import os
import stat
from pathlib import Path

import pytest

from hci.output_files import OutputFile, check_outputs
from recognizer.errors import InputError


@pytest.fixture
def existing_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("earlier")
    return Path("a.txt")


def test_output_appears_only_when_complete(existing_file):
    with OutputFile(existing_file, overwrite=True).temporary_path() as temporary_path:
        temporary_path.write_text("new")
        assert (temporary_path.suffix, existing_file.read_text()) == (".txt", "earlier")
    assert existing_file.read_text() == "new"
    assert list(Path().iterdir()) == [existing_file]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_failure_keeps_existing_file_and_removes_temporary_file(existing_file, failure):
    with (
        pytest.raises(InputError if failure is OSError else failure),
        OutputFile(existing_file, overwrite=True).temporary_path() as temporary_path,
    ):
        temporary_path.write_text("ha")
        raise failure
    assert existing_file.read_text() == "earlier"
    assert list(Path().iterdir()) == [existing_file]


@pytest.mark.parametrize("name", ["a.txt", "sub/../a.txt", "soft.txt", "hard.txt"])
def test_input_is_rejected_as_output_under_any_name(existing_file, name):
    Path("sub").mkdir()
    Path("soft.txt").symlink_to(existing_file)
    Path("hard.txt").hardlink_to(existing_file)
    with pytest.raises(InputError, match="also an input"):
        OutputFile(Path(name), ["gone.txt", existing_file.absolute()], overwrite=True)
    assert existing_file.read_text() == "earlier"


def test_duplicate_outputs_are_rejected(existing_file):
    with pytest.raises(InputError, match="also another output"):
        check_outputs([Path("b.txt"), Path("b.txt").absolute()], [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone/a.txt", "there is no directory gone"), (".", "it is a directory"), ("x" * 300, "file name too long")],
    ids=["no directory", "a directory", "long name"],
)
def test_unwritable_path_is_rejected_on_construction(existing_file, name, cause):
    with pytest.raises(InputError, match=f"cannot write {name}: {cause}"):
        OutputFile(Path(name))


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_overwrite_keeps_permissions_and_symlink(existing_file):
    existing_file.chmod(0o600)
    Path("link.txt").symlink_to(existing_file)
    with OutputFile(Path("link.txt"), overwrite=True).temporary_path() as temporary_path:
        temporary_path.write_text("new")
    assert (existing_file.read_text(), stat.S_IMODE(existing_file.stat().st_mode)) == ("new", 0o600)


def test_file_created_during_work_is_not_replaced(existing_file):
    with pytest.raises(InputError, match="--overwrite"):
        OutputFile(existing_file)
    output = OutputFile(Path("b.txt"))
    existing_file.rename("b.txt")
    with pytest.raises(InputError, match="--overwrite"), output.temporary_path() as temporary_path:
        temporary_path.write_text("new")
    assert [path.read_text() for path in Path().iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_temporary_file_is_private_and_output_has_default_mode(existing_file):
    with OutputFile(Path("b.txt")).temporary_path() as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
    assert Path("b.txt").stat().st_mode == existing_file.stat().st_mode
