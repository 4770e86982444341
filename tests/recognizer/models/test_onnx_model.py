import pytest

from recognizer import InputError, Recognizer
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY, OnnxModel


def test_bundled_models_load_and_have_model_cards():
    models, cards = (
        sorted(WEIGHTS_DIRECTORY.glob("*.onnx")),
        (WEIGHTS_DIRECTORY / "README.md").read_text(encoding="utf-8"),
    )
    assert [OnnxModel(path).metadata["kind"] for path in models] == ["closeup", "face", "look", "proposal", "seen"]
    assert sum(path.stat().st_size for path in models) < 5_000_000
    assert all(f"## {path.name}" in cards for path in models)


@pytest.mark.parametrize(
    "corrupt", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:200_000] + bytes(64) + b[200_064:]]
)
def test_damaged_model_is_refused(tmp_path, corrupt):
    (path := tmp_path / "face.onnx").write_bytes(corrupt((WEIGHTS_DIRECTORY / "face.onnx").read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        Recognizer(path)


def test_wrong_kind_or_unknown_model_is_refused():
    with pytest.raises(InputError, match="is a look model"):
        Recognizer(WEIGHTS_DIRECTORY / "look.onnx")
    with pytest.raises(InputError, match="auto, face, seen"):
        Recognizer("fused")
