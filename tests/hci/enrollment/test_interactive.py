"""The prompt schedule. Each frame's outputs are replaced by its timestamp."""

import pytest

from hci.enrollment.capture import CapturedFrame
from hci.enrollment.interactive import EMOTION_PROMPTS, run_prompts
from recognizer.errors import InputError


class RecordingPrompter(list):
    print_line = list.append

    def show_countdown(self, text, remaining_s):
        pass


def generate_frames(seconds, get_reason=lambda t: None, person=lambda t: 1):
    for t in (i / 4 for i in range(4 * seconds)):
        yield CapturedFrame(t, person(t), None if get_reason(t) else [t], get_reason(t))


def get_start_times(examples, emotion):
    return [example[0][0] for example in examples[emotion]]


def test_expressions_are_recorded_twice_after_preparation_time():
    examples = run_prompts(generate_frames(56), lines := RecordingPrompter(), EMOTION_PROMPTS)
    assert [get_start_times(examples, emotion) for emotion in EMOTION_PROMPTS] == [
        [4 * i + 2.5, 4 * i + 30.5] for i in range(7)
    ]
    assert len(lines) == 14


def test_unreadable_attempt_is_repeated_last():
    examples = run_prompts(
        generate_frames(99, lambda t: "the face is too dark" if 6 < t < 7.5 else None),
        lines := RecordingPrompter(),
        EMOTION_PROMPTS,
    )
    assert (get_start_times(examples, "happy"), get_start_times(examples, "sad")) == ([34.5, 58.5], [10.5, 38.5])
    assert "too dark, so happy will be repeated" in lines[2]


def test_attempt_with_two_people_is_repeated():
    assert get_start_times(
        run_prompts(generate_frames(99, person=lambda t: 1 + (t > 3)), RecordingPrompter(), EMOTION_PROMPTS), "neutral"
    ) == [30.5, 58.5]


def test_prompts_start_at_first_readable_face():
    assert (
        get_start_times(
            run_prompts(
                generate_frames(99, lambda t: "no face" if t < 9 else None), RecordingPrompter(), EMOTION_PROMPTS
            ),
            "neutral",
        )[0]
        == 11.5
    )


def test_prompt_after_stall_gets_full_duration():
    examples = run_prompts(
        (frame for frame in generate_frames(99) if not 1 < frame.t < 9), RecordingPrompter(), EMOTION_PROMPTS
    )
    assert (get_start_times(examples, "happy")[0], len(examples["neutral"])) == (11.5, 2)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (generate_frames(99, lambda t: "no face"), "gave up after 30 s, as no face"),
        (generate_frames(999, lambda t: "no face" if t > 1 else None), "gave up on neutral, as no face"),
        (generate_frames(9, lambda t: "no face"), "nothing to learn from: no face"),
        (generate_frames(30), "must follow the prompts for 56 s"),
    ],
)
def test_incomplete_recording_raises_with_reason(frames, message):
    with pytest.raises(InputError, match=message):
        run_prompts(frames, RecordingPrompter(), EMOTION_PROMPTS)
