"""Profiles through the real recognizer and the shipped weights."""

import json
import pickle

import cv2
import numpy as np
import pytest

from recognizer import EMOTIONS, InputError, Recognizer, Settings
from recognizer.messages import Reading
from recognizer.models.onnx_model import ModelSignature
from recognizer.profiles.fitting import cross_validate_profile, fit_profile
from recognizer.profiles.profile import PersonalClassifier, Profile
from recognizer.profiles.verification import IdentitySubspace
from recognizer.training.evaluation.cue_metrics import read_photo
from tests.faces import RecognizerHarness, get_clip_frame
from tests.poses import collect_examples, enroll_profile, get_eye_box, read_expression, render_expression


@pytest.fixture(scope="module")
def examples():
    return collect_examples(Recognizer())


@pytest.fixture(scope="module")
def profile(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "me.json"
    path.write_text(fit_profile(examples, Recognizer().model_signatures).model_dump_json())
    return path


def count_recognized(recognizer):
    return sum(read_expression(recognizer, emotion)[-1].emotion == emotion for emotion in EMOTIONS)


def write_edited_profile(profile, directory, edit):
    edit(contents := json.loads(profile.read_text()))
    (path := directory / "edited.json").write_text(json.dumps(contents))
    return path


@pytest.mark.parametrize("model", ["auto", "face", "seen"])
def test_profile_recognizes_expressions_that_models_miss(profile, model):
    recognizer = Recognizer(model, settings=Settings(profile=profile))
    assert count_recognized(recognizer) >= 6 > count_recognized(Recognizer(model))
    assert recognizer.warnings == []


def test_unenrolled_emotions_use_general_models(examples, profile, tmp_path):
    partial = fit_profile(
        {emotion: examples[emotion] for emotion in ("neutral", "fear", "disgust")}, Recognizer().model_signatures
    )
    assert (partial.version, Profile.load(profile).version) == (2, 2)
    (path := tmp_path / "some.json").write_text(partial.model_dump_json())
    recognizer = Recognizer(settings=Settings(profile=path))
    assert [read_expression(recognizer, e)[-1].emotion for e in ("neutral", "fear", "disgust")] == [
        "neutral",
        "fear",
        "disgust",
    ]
    harness = RecognizerHarness(settings=Settings(profile=path), fps=10).show(get_clip_frame("neutral"), 1)
    assert harness.show(get_clip_frame("happy"), 1.5).last.emotion == "happy"
    assert harness.recognizer.warnings == []


def test_close_up_eye_enrolls_only_seen(tmp_path):
    path = enroll_profile(tmp_path / "eye.json", Recognizer(settings=Settings(eye=get_eye_box())))
    assert list(Profile.load(path).parts) == ["seen"]
    assert count_recognized(Recognizer(settings=Settings(eye=get_eye_box(), profile=path))) >= 6
    [warning] = Recognizer("face", settings=Settings(profile=path)).warnings
    assert "no effect" in warning


def test_profile_applies_only_to_primary_person(profile):
    pair = np.hstack([render_expression("fear", 0), render_expression("fear", 0)])
    general, personal = (
        {m.primary: m.scores for m in Recognizer(settings=settings).process(pair, 0) if isinstance(m, Reading)}
        for settings in (Settings(), Settings(profile=profile))
    )
    assert general[False] == personal[False]
    assert general[True] != personal[True]


@pytest.mark.parametrize("shown", [{}, {"sad": "neutral", "fear": "neutral"}])
def test_neutral_face_stays_neutral_when_other_examples_resemble_it(tmp_path, shown):
    recognizer = Recognizer(settings=Settings(profile=enroll_profile(tmp_path / "me.json", shown=shown)))
    assert {reading.emotion for reading in read_expression(recognizer, "neutral", 6, fps=30)[15:]} == {"neutral"}


def test_profile_is_disabled_with_warning_for_other_people(profile, shared):
    recognizer, is_disabled = Recognizer(settings=Settings(profile=profile)), []
    for path in sorted(shared.glob("data/london/*[02468]_neutral.jpg")):
        recognizer.reset()
        general, personal = (each.process(cv2.imread(str(path)), 0)[1] for each in (Recognizer(), recognizer))
        is_disabled.append(general == personal and "does not fit" in recognizer.warnings[0])
    assert np.mean(is_disabled) >= 0.9
    recognizer.interrupt(1)
    assert recognizer.warnings == []


@pytest.mark.parametrize(("similarity", "accepted_at"), [(0.95, 0), (0.8, 2), (0.6, None)])
def test_lower_identity_similarity_delays_or_prevents_acceptance(profile, monkeypatch, similarity, accepted_at):
    monkeypatch.setattr(IdentitySubspace, "measure_similarity", lambda *_: similarity)
    general, personal = (
        read_expression(Recognizer(settings=s), "neutral", 3) for s in (Settings(), Settings(profile=profile))
    )
    assert (
        next((round(a.t) for a, b in zip(general, personal, strict=True) if a.scores != b.scores), None) == accepted_at
    )


def test_masked_face_uses_only_seen_part(profile, examples):
    signatures, bare = Recognizer().model_signatures, examples["fear"][0][5]
    complete = Profile.load(profile)
    both, eye = (
        PersonalClassifier(p, signatures) for p in (complete, Profile.create({"seen": complete.parts["seen"]}))
    )
    np.testing.assert_array_equal(both.compute_logits(masked := bare._replace(masked=True)), eye.compute_logits(masked))
    assert not np.allclose(both.compute_logits(bare), eye.compute_logits(bare))


def test_masked_examples_fit_only_seen_part(examples):
    masked = {
        e: [[step._replace(masked=True) for step in example] for example in group] for e, group in examples.items()
    }
    assert list(fit_profile(masked, Recognizer().model_signatures).parts) == ["seen"]
    with pytest.raises(InputError, match="mask"):
        fit_profile(masked, Recognizer("face").model_signatures)


def test_unknown_fingerprint_warns_and_uses_score_discriminant(profile, tmp_path):
    def replace_fingerprints(contents):
        for part in contents["parts"].values():
            part["fingerprint"], part["features"]["weights"] = "0", [[0] * 7] * 99

    recognizer = Recognizer(settings=Settings(profile=write_edited_profile(profile, tmp_path, replace_fingerprints)))
    assert "run `hci enroll` again" in recognizer.warnings[0]
    assert count_recognized(recognizer) > count_recognized(Recognizer())


def test_model_without_features_is_enrolled_on_scores(examples):
    def drop_features(step):
        return step._replace(outputs={name: group._replace(features=None) for name, group in step.outputs.items()})

    bare = {e: [list(map(drop_features, example)) for example in group] for e, group in examples.items()}
    signatures = {"face": ModelSignature("a", None), "seen": ModelSignature("b", None)}
    assert fit_profile(bare, signatures).parts["face"].features is None
    assert cross_validate_profile(bare, signatures).with_profile["surprise"] == ["surprise"] * 2


def test_version_1_profile_loads(tmp_path):
    head = {"weights": [[0] * 7] * 7, "bias": [0, 9, 0, 0, 0, 0, 0], "general": 0}
    parts = {"face": {"fingerprint": "00000000", "features": None, "scores": head}}
    text = json.dumps({"format": "seen-hci profile", "version": 1, "parts": parts}, indent=1)
    (path := tmp_path / "old.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    recognizer = Recognizer("face", settings=Settings(profile=path))
    assert read_photo(recognizer, get_clip_frame("happy")).emotion == "disgust"
    assert read_expression(recognizer, "neutral")[-1].emotion == "neutral"  # the profile is disabled for a neutral face


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(version=3, parts="anything"), "later release"),
        (lambda c: c.update(untaught=dict.fromkeys(EMOTIONS, 0)), "damaged"),
        (lambda c: c.update(parts={}), "damaged"),
        (lambda c: c.update(owner=c["owner"][:-8]), "damaged"),
        (lambda c: c["parts"]["face"]["scores"]["weights"].pop(), "damaged"),
        (lambda c: c["parts"]["face"]["features"]["weights"].pop(), "damaged"),
        (lambda c: c["parts"]["seen"]["features"].update(bias=[float("nan")] * 7), "damaged"),
    ],
)
def test_invalid_profile_is_refused_on_load(profile, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        Recognizer(settings=Settings(profile=write_edited_profile(profile, tmp_path, edit)))


@pytest.mark.parametrize(
    "contents", [b"", b"[]", b'{"format": "seen-hci profile", "vers', pickle.dumps(1), b"[" * 9999]
)
def test_file_of_other_format_is_refused(tmp_path, contents):
    (path := tmp_path / "me.json").write_bytes(contents)
    with pytest.raises(InputError, match=r"not a profile|not text"):
        Recognizer(settings=Settings(profile=path))


def test_missing_profile_is_refused(tmp_path):
    with pytest.raises(InputError, match="no profile at"):
        Recognizer(settings=Settings(profile=tmp_path / "me.json"))
