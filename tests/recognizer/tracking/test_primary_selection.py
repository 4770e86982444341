"""The primary person is whoever is at the screen, and consent goes to nobody else."""

import numpy as np
import pytest

from recognizer import Settings
from tests.faces import RecognizerHarness, compose_frame, read_frames, run_recognizer
from tests.people import create_portrait

BY_CONSENT = Settings(mode="by-consent")


def get_primary_x(harness):
    [box] = [reading.box for reading in harness.of("reading") if reading.primary and reading.t == harness.last.t]
    return box[0] + box[2] / 2


def animate_sway(head, x, y, scale, *others):
    return lambda progress: compose_frame(*others, (head, round(x + 25 * np.sin(6.3 * progress)), y, scale))


@pytest.mark.parametrize("consenting", [None, 1])
def test_bystander_leaning_in_for_a_second_changes_nothing(head, consenting):
    user = head, 40, 120, 0.6
    harness = RecognizerHarness(settings=BY_CONSENT, fps=10).show(compose_frame(user), 1)
    harness.recognizer.consent(consenting)
    harness.show(compose_frame(user, (head, 280, 30, 1.1)), 1.2).show(compose_frame(user), 1.5)
    assert {(reading.person, reading.primary) for reading in harness.of("reading")} == {(1, True), (2, False)}
    assert harness.recognizer.consenting == consenting


def test_visitor_at_screen_replaces_bystander_and_only_visitor_can_consent():
    bystander, visitor = create_portrait(0), (create_portrait(1), 190, 60, 1.12)
    harness = RecognizerHarness(settings=BY_CONSENT, fps=10).show(animate_sway(bystander, 25, 120, 0.7), 2)
    recognizer, both = harness.recognizer, compose_frame((bystander, 5, 120, 0.7), visitor)
    harness.show(both, 1)
    recognizer.consent(recognizer.primary)
    assert (recognizer.primary, recognizer.consenting) == (1, None)
    assert "another face" in recognizer.consent_refusal
    harness.show(both, 1.2)
    recognizer.consent(recognizer.primary)
    harness.show(both, 0.2)
    assert (recognizer.consenting, recognizer.consent_refusal) == (2, None)
    assert {reading.person for reading in harness.of("reading") if reading.scores} == {2}


@pytest.mark.parametrize("person", [1, 2])
def test_consent_is_refused_for_either_of_two_equal_faces(head, person):
    both = compose_frame((head, 90, 90, 0.7), (head, 330, 90, 0.7))
    harness = RecognizerHarness(settings=BY_CONSENT, fps=10).show(both, 0.5)
    harness.recognizer.consent(person)
    assert harness.recognizer.consenting is None and "another face" in harness.recognizer.consent_refusal
    assert {reading.unsure for reading in harness.show(both, 0.3).of("reading")} == {"not_read"}


def test_consent_is_refused_for_an_id_that_is_not_in_view(head):
    harness = RecognizerHarness(settings=BY_CONSENT)
    harness.recognizer.consent(1)
    assert "not in front of the camera" in harness.recognizer.consent_refusal
    assert harness.show(compose_frame((head, 160, 50, 1))).last.unsure == "not_read"


def test_consent_ends_when_its_person_steps_aside_for_another():
    user, visitor = create_portrait(0), (create_portrait(1), 200, 90, 1)
    harness = RecognizerHarness(settings=BY_CONSENT, fps=10).show(compose_frame((user, 200, 90, 1)))
    harness.recognizer.consent(1)
    harness.show(lambda progress: compose_frame((user, round(200 - 200 * progress), 90, 1 - 0.2 * progress)), 1)
    assert (harness.recognizer.consenting, bool(harness.last.scores)) == (1, True)
    harness.show(compose_frame((user, 0, 90, 0.8), visitor), 2.2)
    assert (harness.recognizer.consenting, harness.recognizer.primary) == (None, 2)
    assert [reading.unsure for reading in harness.of("reading")[-2:]] == ["not_read"] * 2


def test_user_who_sits_down_replaces_distant_face(head):
    distant = head, 40, 120, 0.25
    harness = RecognizerHarness().show(compose_frame(distant), 1).show(compose_frame(distant, (head, 280, 30, 1)), 1)
    assert harness.recognizer.primary == 2


@pytest.mark.parametrize("scale", [0.3, 0.55])
@pytest.mark.parametrize("absence_s", [1.5, 7])
def test_returning_user_replaces_static_face_as_primary(head, scale, absence_s):
    poster, user = (head, 460, 10, scale), (head, 200, 100, 0.7)
    harness = RecognizerHarness(fps=10).show(compose_frame(poster, user), 1).show(compose_frame(poster), absence_s)
    assert get_primary_x(harness.show(compose_frame(poster, user), 1)) == pytest.approx(310, abs=30)


def test_user_replaces_static_face_that_appeared_first(head):
    poster = head, 460, 10, 0.55
    harness = RecognizerHarness(fps=5).show(compose_frame(poster), 6)
    assert get_primary_x(harness.show(compose_frame(poster, (head, 200, 100, 0.7)), 1)) == pytest.approx(310, abs=30)


@pytest.mark.parametrize("alone_s", [0, 2])
def test_whole_face_replaces_larger_truncated_face(head, alone_s):
    def render(*others):
        return compose_frame((head, 450, 50, 1), *others, width=800)[:, :640]

    harness = RecognizerHarness(fps=10).show(render(), alone_s) if alone_s else RecognizerHarness(fps=10)
    harness.show(render((head, 220, 120, 0.55)), 1.5)
    assert len(harness.of("person.entered")) == 2
    assert get_primary_x(harness) == pytest.approx(305, abs=30)


def test_user_half_out_of_frame_is_replaced_only_after_a_delay(head):
    def render(x, *others):
        return compose_frame((head, round(x), 90, 0.7), *others, width=800)[:, :640]

    harness = RecognizerHarness(fps=10).show(lambda progress: render(200 + 310 * progress), 1.5)
    assert harness.show(render(510, (head, 200, 100, 0.6)), 1).recognizer.primary == 1
    assert harness.show(render(510, (head, 200, 100, 0.6)), 1.3).recognizer.primary == 2
    assert not harness.of("person.left")


@pytest.mark.parametrize("name", ["poster.mp4", "edge_bystander.mkv"])
def test_case_files_end_with_user_as_primary(shared, name):
    messages = run_recognizer(read_frames(shared / "data/cases" / name))
    readings = [message for message in messages if message.type == "reading" and message.primary]
    assert all(reading.box[0] < 400 for reading in readings[-50:])
