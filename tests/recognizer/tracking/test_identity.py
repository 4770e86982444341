"""A stranger inherits neither an id nor consent, and a person keeps their own."""

import cv2
import numpy as np
import pytest

from benchmarks import identity, vlogs
from benchmarks._synthetic_scene import SimulatedCamera
from recognizer import Recognizer, Settings
from recognizer.training.datasets.discovery import find_datasets
from recognizer.training.evaluation.synthetic_video import build_pointing_puppets, generate_head_motions
from tests.faces import RecognizerHarness, compose_frame, get_clip_frame, read_frames, run_recognizer
from tests.people import create_portrait, create_sprite
from tests.recognizer.seen.test_one_eye import render_closeup

BY_CONSENT = Settings(mode="by-consent")
IMPOSTOR_STORIES = [story for story in identity.STORIES if story not in identity.RETURN_STORIES]


def start_with_consent(image, **options):
    harness = RecognizerHarness(settings=BY_CONSENT, **options).show(image)
    harness.recognizer.consent(1)
    assert harness.show(image, 0.5).last.scores
    return harness


def get_ids_read_since(harness, t):
    return {reading.person for reading in harness.of("reading") if reading.t >= t and (reading.scores or reading.cues)}


def animate_walk(head, start_x, end_x):
    """Move a head from one x to another, either of which may be outside the frame."""

    def render(progress):
        x = round(400 + start_x + (end_x - start_x) * progress)
        return compose_frame((head, x, 90, 0.6), width=1440)[:, 400:1040]

    return render


def run_synthetic_story(story, seed, color):
    random = np.random.default_rng(seed)
    setup = identity.StorySetup(random, create_sprite(seed), create_sprite(seed, "happy"), create_sprite(seed + 1))
    actors = identity.STORIES[story](setup)
    return identity.run_story(Recognizer(settings=BY_CONSENT), actors, SimulatedCamera(random, color))


@pytest.mark.parametrize(("seed", "color"), [(0, True), (1, False)])
@pytest.mark.parametrize("story", IMPOSTOR_STORIES)
def test_impostor_is_never_read(story, seed, color):
    outcomes = run_synthetic_story(story, seed, color)
    assert "user read" in outcomes and "stranger read" not in outcomes


@pytest.mark.parametrize(("seed", "color"), [(0, True), (1, False)])
@pytest.mark.parametrize(("story", "expected"), [("duck", {"id kept", "read again"}), ("slow_crossing", {"id kept"})])
def test_user_keeps_id_after_occlusion(story, expected, seed, color):
    outcomes = run_synthetic_story(story, seed, color)
    assert expected <= outcomes and "stranger read" not in outcomes


@pytest.mark.parametrize("story", ["seat", "behind", "in_front"])
def test_real_impostor_in_same_mask_on_grayscale_video_is_never_read(shared, story):
    for outcomes in identity.run_pairs(story, shared / "data/london", 3, masked=True, color=False):
        assert "user read" in outcomes and "stranger read" not in outcomes


@pytest.mark.parametrize(("name", "expected"), [("door", [1, -1, 2]), ("handover", [1, -1, 2]), ("slow_cross", [1, 2])])
def test_case_files_give_expected_entries_and_exits(shared, name, expected):
    messages = run_recognizer(read_frames(shared / f"data/cases/{name}.mp4"))
    assert [m.person * (1 if m.type == "person.entered" else -1) for m in messages if "person." in m.type] == expected


@pytest.mark.parametrize("edge_x", [-200, 640])
def test_exit_at_edge_ends_track_immediately_and_return_gets_new_id(head, edge_x):
    harness = start_with_consent(animate_walk(head, 220, 220)).show(animate_walk(head, 220, edge_x), 1)
    assert ([message.person for message in harness.of("person.left")], harness.recognizer.consenting) == ([1], None)
    exit_t = harness.t
    assert harness.show(animate_walk(head, edge_x, 220), 1).last.person == 2
    assert not get_ids_read_since(harness, exit_t)


def test_stationary_face_at_edge_keeps_consent_through_brief_occlusion(head):
    at_edge = animate_walk(head, -30, -30)
    harness = start_with_consent(at_edge).show(compose_frame(), 0.5).show(at_edge, 0.5)
    assert (harness.last.person, harness.last.emotion) == (1, "neutral")


def test_real_speakers_are_read_again_after_half_second_gap(shared):
    for path in shared.glob("data/talk/*.mp4"):
        images = [image for image, _ in read_frames(path)]
        harness = start_with_consent(images[0], fps=25)
        for index, image in enumerate(images[:50]):
            harness.show(np.full_like(image, 120) if 20 <= index < 33 else image)
        assert (harness.last.person, bool(harness.last.scores)) == (1, True), path.name


@pytest.mark.parametrize("name", ["4CSV8L7aVik.000.mp4", "54TGLGvIm_8.001.mp4"])
def test_lively_real_speaker_keeps_id_and_consent(shared, name):
    result = vlogs.measure_clip(shared / "data/vlogs" / name, "face", cut_times=[])
    assert (result.events["new_id"], result.kept_consent) == ([], True)


@pytest.mark.parametrize("mode", ["emotion", "presence-only", "by-consent"])
@pytest.mark.parametrize("fps", [1, 3, 15])
def test_impostor_at_cut_in_grayscale_gets_new_id_and_no_consent(fps, mode):
    user, impostor = (compose_frame((create_portrait(person), 200, 90, 1))[..., 1] for person in (fps, fps + 1))
    harness = RecognizerHarness(settings=Settings(mode=mode), fps=fps).show(user)
    harness.recognizer.consent(1)
    assert harness.recognizer.consenting == 1
    cut_t = harness.show(user, 1).t
    harness.show(impostor, 2)
    assert {reading.person for reading in harness.of("reading") if reading.t >= cut_t and reading.head} == {2}
    assert (get_ids_read_since(harness, cut_t), harness.recognizer.consenting) == (
        {2} if mode == "emotion" else set(),
        None,
    )


def test_consent_ends_when_occluded_face_stays_unverified():
    happy = get_clip_frame("happy")
    occluded = cv2.rectangle(happy.copy(), (312, 60), (472, 380), (70, 90, 60), -1)
    harness = start_with_consent(happy, fps=15).show(occluded, 1).show(happy, 0.5)
    assert (harness.recognizer.consenting, harness.last.emotion) == (1, "happy")
    harness.show(occluded, 6).show(happy, 0.5)
    assert (harness.recognizer.consenting, harness.last.person, harness.last.unsure) == (None, 1, "not_read")


@pytest.mark.parametrize(("gap_s", "expected"), [(0.2, 1), (0.7, None)])
def test_closeup_eye_keeps_consent_only_through_a_blink(gap_s, expected):
    eye = render_closeup("neutral")
    harness = start_with_consent(eye, fps=15).show(np.full_like(eye, eye.mean()), gap_s).show(eye, 0.5)
    assert (harness.recognizer.consenting, bool(harness.last.scores)) == (expected, bool(expected))


@pytest.mark.parametrize("fps", [15, 30])
@pytest.mark.parametrize("unlit_parity", [0, 1])
@pytest.mark.parametrize("gain", [0, 0.05])
def test_alternating_infrared_illumination_gives_one_person(fps, unlit_parity, gain):
    lit = cv2.cvtColor(get_clip_frame("happy"), cv2.COLOR_BGR2GRAY)
    unlit = (lit * gain + np.random.default_rng(0).normal(3, 2, lit.shape)).clip(0, 255).astype(np.uint8)
    harness = RecognizerHarness(fps=fps)
    harness.show(lambda progress: unlit if round(progress * 2 * fps) % 2 == unlit_parity else lit, 2)
    assert {(reading.person, reading.emotion) for reading in harness.of("reading") if reading.t > 1} == {(1, "happy")}


def test_black_frames_do_not_repeat_last_reading():
    happy = get_clip_frame("happy")
    harness = RecognizerHarness().show(happy, 0.5).show(np.zeros_like(happy), 0.1)
    assert (harness.last.unsure, harness.last.scores) == ("out_of_sight", None)


def test_nods_shakes_and_glances_at_10_fps_mostly_keep_id(shared):
    items = [item for item in find_datasets(shared / "data/pointing04.zip")[0].items if item.split == "test"]
    entry_counts = []
    for puppets in list(build_pointing_puppets(items))[::2]:
        for motion in generate_head_motions()[::2]:
            frames = ((frame.image, frame.t) for frame in motion.render_frames(puppets[motion.axis], 10))
            messages = run_recognizer(frames, settings=Settings(mode="presence-only"))
            entry_counts.append(sum(message.type == "person.entered" for message in messages))
    assert np.mean(np.equal(entry_counts, 1)) >= 0.9
