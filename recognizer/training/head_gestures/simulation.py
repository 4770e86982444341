"""Simulated head motion: gestures, and the speech, glances and camera shake that must not be taken for them.

A path is a complex array over `TIMES`, in degrees: yaw + pitch * 1j. A translation is scaled by
`DEGREES_PER_FACE_SIZE`, with y upwards, so that a head that rotates on its neck translates by about its rotation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from recognizer.analyzers.cues import TalkingAnalyzer
from recognizer.analyzers.head_gestures import SAMPLE_RATE_HZ

type Signal = NDArray[np.float64]
type ComplexSignal = NDArray[np.complex128]

DURATION_S, SIMULATION_RATE_HZ = 6, 30
TIMES = np.arange(DURATION_S * SIMULATION_RATE_HZ) / SIMULATION_RATE_HZ
MAX_NOISE_DEGREES = 2
"""The largest standard deviation of the measured angles' error at which gestures are simulated."""
AXES = {"nod": 1j, "shake": 1}
_FREQUENCIES = np.abs(np.fft.fftfreq(len(TIMES), 1 / SIMULATION_RATE_HZ))


class GestureLabel(NamedTuple):
    name: str
    start: float
    recognizable_at: float
    """When enough strokes are complete to tell it from a glance."""
    end: float


class Observation(NamedTuple):
    """What the recognizer would measure, at the `times` of the frames in which it found the face."""

    times: Signal
    angles: ComplexSignal
    translation: ComplexSignal
    talking: Signal


@dataclass
class Scene:
    """The true motion of one head, to which each `add_` function contributes."""

    angles: ComplexSignal = field(default_factory=lambda: np.zeros(len(TIMES), complex))
    translation: ComplexSignal = field(default_factory=lambda: np.zeros(len(TIMES), complex))
    """Of the body and the camera."""
    angle_error: ComplexSignal = field(default_factory=lambda: np.zeros(len(TIMES), complex))
    """What the movement of the jaw adds to the measured angles."""
    lip_reversal_times: list[float] = field(default_factory=list)


def sample_log_uniform(random: Generator, low: float, high: float) -> float:
    return low * math.pow(high / low, random.random())


def sample_sign(random: Generator) -> int:
    return 1 if random.random() < 0.5 else -1


def sample_direction(random: Generator) -> complex:
    """Return a unit vector: mostly near the horizontal or the vertical, where it resembles a gesture."""
    return complex(np.exp(1j * (random.integers(4) * np.pi / 2 + random.normal(0, 0.35))))


def sample_smooth_noise(random: Generator, cutoff_hz: float) -> ComplexSignal:
    """Return low-pass noise with a standard deviation of 1 on each axis."""
    gains = 1 / (1 + (_FREQUENCIES / cutoff_hz) ** 2)
    spectrum = random.standard_normal(2 * len(TIMES)).view(complex) * gains
    return np.asarray(np.fft.ifft(spectrum, norm="forward") / np.linalg.norm(gains), np.complex128)


def interpolate_keyframes(
    random: Generator, start: float, values: Sequence[float], durations: Sequence[float]
) -> Signal:
    """Return a signal that leaves 0 at `start`, and reaches each of `values` after the matching duration."""
    positions = np.interp(TIMES, start + np.cumsum([0, *durations]), np.arange(len(values) + 1))
    if random.random() < 0.85:
        positions = np.floor(positions) + (1 - np.cos(np.pi * (positions % 1))) / 2
    signal: Signal = np.interp(positions, np.arange(len(values) + 1), [0, *values])
    return signal


def add_oscillation(
    scene: Scene, random: Generator, name: str, start: float, stroke_count: int, amplitude: float
) -> GestureLabel:
    """Add `stroke_count` strokes about the axis of the gesture `name`, of about `amplitude` degrees peak to peak."""
    min_stroke_s = min(0.11 + 0.003 * amplitude, 0.2) + 0.04 * (stroke_count == 2)
    stroke_s = sample_log_uniform(random, min_stroke_s, 0.45 if stroke_count < 4 else 0.58)
    is_single_dip = stroke_count == 2
    sign = -1 if name == "nod" and (is_single_dip or random.random() < 0.7) else sample_sign(random)
    # A nod mostly stays on one side of the resting pose, and a shake is centered on it.
    overshoot = 0 if is_single_dip else random.uniform(-0.1, 0.5) if name == "nod" else random.uniform(0.3, 0.55)
    if name == "shake" and stroke_count > 4 and random.random() < 0.3:
        overshoot = random.uniform(0, 0.3)
    decay = random.uniform(0.8, 1.05)
    values = [
        sign * amplitude * ((-1) ** index / 2 * decay**index * random.uniform(0.85, 1.15) + 0.5 - overshoot)
        for index in range(stroke_count - 1)
    ]
    values.append(amplitude * random.normal(0, 0.1))
    durations = (stroke_s * random.uniform(0.85, 1.15, stroke_count)).tolist()
    if random.random() < 0.4 and not is_single_dip:  # as in a sine wave
        durations[0], durations[-1] = durations[0] / 2, durations[-1] / 2
    direction = AXES[name] * np.exp(1j * random.normal(0, 0.15))
    scene.angles += direction * interpolate_keyframes(random, start, values, durations)
    if is_single_dip and random.random() < 0.3:  # a preparatory lift
        lift = [amplitude * random.uniform(0.1, 0.5), 0]
        scene.angles += direction * interpolate_keyframes(random, start - stroke_s, lift, [stroke_s, durations[0]])
    return GestureLabel(name, start, start + sum(durations[:4]), start + sum(durations))


def add_head_turn(scene: Scene, random: Generator, start: float) -> float:
    """Add a deliberate movement that is not a gesture, and return its end time."""
    amplitude, stroke_s = sample_log_uniform(random, 5, 45), sample_log_uniform(random, 0.13, 0.7)
    hold_s, direction = sample_log_uniform(random, 0.45, 2), sample_direction(random)
    residual = random.normal(0, 0.12)
    match random.choice(6, p=[0.1, 0.25, 0.3, 0.15, 0.1, 0.1]):
        case 0:  # a change of pose
            values, durations = [1.0], [stroke_s]
        case 1:  # a look down and back
            values, durations = [1, 1, residual], [stroke_s, hold_s, stroke_s * random.uniform(0.7, 1.4)]
            direction = -1j * complex(np.exp(1j * random.normal(0, 0.2)))
        case 2:  # a look aside or up, however brief
            values, durations = [1, 1, residual], [stroke_s, random.exponential(0.2), stroke_s]
            direction = complex(np.exp(1j * random.choice([0, 0, 0.5, 1, 1]) * np.pi + 1j * random.normal(0, 0.25)))
        case 3:  # a look to both sides
            opposite = -random.uniform(0.5, 1.3)
            values, durations = (
                [1, 1, opposite, opposite, residual],
                [stroke_s, hold_s, 1.5 * stroke_s, hold_s, stroke_s],
            )
        case 4:  # slow swaying
            values, durations = [0.6, -0.6, 0.6, -0.6, 0], random.uniform(0.85, 1.5, 5).tolist()
        case _:  # a slow dip
            values, durations, direction = [1, residual], random.uniform(0.7, 1.3, 2).tolist(), -1j
    scene.angles += amplitude * direction * interpolate_keyframes(random, start, values, durations)
    return start + sum(durations)


def add_lip_movement(scene: Scene, random: Generator, start: float, end: float) -> None:
    """Add the pitch error of a moving jaw, and the reversals of the lips that `TalkingAnalyzer` counts.

    It misses most reversals in quiet speech.
    """
    error = random.uniform(0, 2) * sample_smooth_noise(random, sample_log_uniform(random, 1.2, 5)).imag
    scene.angle_error += 1j * error * (start - 0.3 < TIMES) * (end > TIMES)
    rate_hz = sample_log_uniform(random, 0.7, 5)
    scene.lip_reversal_times += random.uniform(start, end, random.poisson(rate_hz * (end - start))).tolist()


def add_restless_motion(scene: Scene, random: Generator, end: float) -> None:
    """Add irregular motion until `end`: drift, changes of pose, and brief movements in any direction."""
    amplitude, rest = sample_log_uniform(random, 1.5, 9), np.clip((end - TIMES) / 0.3, 0, 1)
    path = amplitude * sample_smooth_noise(random, sample_log_uniform(random, 0.3, 1.1))
    for start in random.uniform(-0.5, DURATION_S, random.integers(8)):
        values = [1, random.uniform(-0.3, 1)]
        stroke = interpolate_keyframes(random, start, values, random.uniform(0.13, 0.6, 2).tolist())
        path += amplitude * random.uniform(0.5, 2.2) * sample_direction(random) * stroke
    path = scale_axes(path, complex(random.uniform(0.6, 1.4), random.uniform(0.5, 1)))
    scene.angles += np.cumsum(np.diff(path, prepend=path[0]) * rest)
    scene.translation += amplitude * random.uniform(0, 1) * sample_smooth_noise(random, 0.5)


def add_speech(scene: Scene, random: Generator, end: float) -> None:
    """Add continuous speech until `end`, with the small nods and shakes that stress its words."""
    add_lip_movement(scene, random, 0.2, end)
    add_restless_motion(scene, random, end)
    first_time = min(scene.lip_reversal_times, default=end)
    for start in first_time + 0.8 + random.uniform(0, end, random.integers(5)):
        if start < end - 1:
            stroke_count = int(random.integers(2, 9))
            name = "nod" if stroke_count == 2 or random.random() < 0.5 else "shake"
            max_amplitude = (18 if stroke_count < 6 else 10) * (1 if name == "nod" else 1.4)
            add_oscillation(scene, random, name, start, stroke_count, sample_log_uniform(random, 3, max_amplitude))


def add_camera_shake(scene: Scene, random: Generator, max_amplitude: float) -> None:
    """Add the translation of a handheld camera or a bobbing body. A little of it leaks into the measured angles."""
    amplitude, irregularity = sample_log_uniform(random, max_amplitude / 12, max_amplitude), random.random() ** 2
    path = 0.6 * irregularity * sample_smooth_noise(random, sample_log_uniform(random, 0.5, 3))
    for scale in (1, irregularity):
        phases = 2 * np.pi * (sample_log_uniform(random, 0.6, 4) * TIMES + random.random())
        path += scale * sample_direction(random) * np.sin(phases)
    if random.random() < 0.5:
        path *= np.clip((TIMES - random.uniform(0, 3)) / 0.2, 0, 1)
    scene.translation += amplitude * path
    leak = min(random.uniform(0.05, 0.35) * amplitude, random.uniform(1.5, 3.5))
    scene.angles += leak * random.choice([1, 1, -1]) * np.roll(path, random.choice([0, 0, 0, 1, 2, 3]))


def add_gesture(scene: Scene, random: Generator, noise: float) -> GestureLabel:
    """Add a deliberate nod or shake, with what may come before it and accompany it."""
    name, start = "nod" if random.random() < 0.55 else "shake", random.uniform(0.3, 3.8)
    min_stroke_count = 2 if name == "nod" else 3
    stroke_count = min_stroke_count + int(random.choice([0, 0, 1, 1, 2, 2, 3, 4, 6, 9]))
    min_amplitude = max(4.5, 5 * noise) * (1 if name == "nod" else 1.5) * (1.8 if stroke_count < 4 else 1)
    context = random.random()
    if context < 0.08:  # in continuous speech, a gesture must be emphatic
        add_lip_movement(scene, random, 0, DURATION_S)
        add_restless_motion(scene, random, start)
        stroke_count, min_amplitude = max(stroke_count, 6), 14 if name == "nod" else 20
    elif context < 0.22 and start > 1.5:
        (add_speech if context < 0.15 else add_restless_motion)(scene, random, start - random.uniform(0.4, 1.2))
        stroke_count, min_amplitude = max(stroke_count, 4), 1.5 * min_amplitude
    elif context < 0.3 and start > 1.5:  # the person looks up or around first
        stroke = interpolate_keyframes(random, start - random.uniform(0.8, 1.5), [1], [random.uniform(0.2, 0.5)])
        scene.angles += random.uniform(5, 30) * sample_direction(random) * stroke
    if has_utterance := random.random() < 0.45:
        min_amplitude = max(min_amplitude, 6)
    amplitude = sample_log_uniform(random, min_amplitude, max(32 if name == "nod" else 50, min_amplitude))
    label = add_oscillation(scene, random, name, start, stroke_count, amplitude)
    if has_utterance:  # a short "yes" or "no"
        speech_start = start + random.uniform(-0.5, 0.6)
        scene.lip_reversal_times += (speech_start + random.uniform(0, 0.9, random.integers(1, 5))).tolist()
    if random.random() < 0.15:
        add_camera_shake(scene, random, max(amplitude / 3, 1.5))
    return label


def add_distractor(scene: Scene, random: Generator) -> None:
    """Add motion that holds no gesture."""
    kind = random.random()
    if kind < 0.33:
        add_speech(scene, random, DURATION_S + 1)
    elif kind < 0.44:  # one calm sentence
        add_lip_movement(scene, random, start := random.uniform(0.2, 3), start + random.uniform(1, 4))
        scene.angles += random.uniform(0, 1.5) * sample_smooth_noise(random, 0.8)
    elif kind < 0.51:
        add_restless_motion(scene, random, DURATION_S + 1)
    elif kind < 0.78:
        end = add_head_turn(scene, random, start := random.uniform(0.2, 3))
        if random.random() < 0.3:
            add_lip_movement(scene, random, start, end)
        if random.random() < 0.4:
            add_head_turn(scene, random, end + random.uniform(0.6, 1.5))
    else:
        add_camera_shake(scene, random, 40)


def sample_neck_gain(random: Generator) -> complex:
    """Return the translation per degree on each axis. It is 0 in a video that is cropped to follow the face."""
    return complex(*random.uniform(0.4, 1.6, 2)) if random.random() < 0.85 else 0j


def scale_axes(path: ComplexSignal, gain: complex) -> ComplexSignal:
    return np.asarray(path.real * gain.real + 1j * path.imag * gain.imag, np.complex128)


def observe_scene(scene: Scene, random: Generator, noise: float) -> Observation:
    """Sample `scene` at a random frame rate, with `noise` degrees of error, dropped frames and repeated detections."""
    fps = random.choice([8, 10, 12, 15, 15, 24, 25, 25, 30, 30, 30])
    times = np.unique(np.ceil(np.arange(0, DURATION_S, 1 / SAMPLE_RATE_HZ) * fps - 1e-6)) / fps
    if random.random() < 0.15:
        times = times[(random.random(len(times)) > 0.12) | (times == 0)]
    translation = scene.translation + scale_axes(scene.angles, sample_neck_gain(random))
    translation += random.uniform(0, 0.4) * noise * sample_smooth_noise(random, 5)
    error = noise * sample_smooth_noise(random, sample_log_uniform(random, 1.5, 15))
    measured_angles = scene.angles + scene.angle_error + scale_axes(error, complex(*random.uniform(0.6, 1.2, 2)))
    angles, positions = np.interp(times, TIMES, measured_angles), np.interp(times, TIMES, translation)
    if random.random() < 0.6:  # the tracker reuses the detection of a slow face, and filters its position
        is_slow = np.abs(np.gradient(np.interp(times, TIMES, scene.angles + scene.translation), times)) < 12
        is_reused = is_slow & (np.arange(len(times)) % 3 > 0) & (random.random(len(times)) < 0.8)
        angles = angles[np.maximum.accumulate(np.where(is_reused, 0, np.arange(len(times))))]
        positions[1:] += random.uniform(0, 0.5) * (positions[:-1] - positions[1:])
    return Observation(times, angles, positions, simulate_talking(times, scene.lip_reversal_times))


def simulate_talking(times: Signal, reversal_times: Sequence[float]) -> Signal:
    """Return an approximation of the `talking` cue."""
    ages = np.maximum(times[:, None] - np.array(reversal_times), 0)
    responses = np.exp(-ages / TalkingAnalyzer.DECAY_S) - np.exp(-ages / TalkingAnalyzer.SMOOTHING_S)
    talking: Signal = np.minimum(1.2 * TalkingAnalyzer.REVERSAL_WEIGHT * responses.sum(1), 1)
    return talking


def simulate_example(random: Generator) -> tuple[Observation, GestureLabel | None]:
    """Return `DURATION_S` of one head, and its gesture if it has one."""
    scene, noise, label = Scene(), sample_log_uniform(random, 0.15, MAX_NOISE_DEGREES), None
    if random.random() < 0.85:
        scene.angles += sample_log_uniform(random, 0.1, 2) * sample_smooth_noise(random, 0.3)
    elif random.random() < 0.7:
        noise = 0
    if (kind := random.random()) < 0.33:
        label = add_gesture(scene, random, noise)
    elif kind < 0.9:
        add_distractor(scene, random)
    else:  # a still head in poor light
        noise = random.uniform(0.7, 1.2 * MAX_NOISE_DEGREES)
    return observe_scene(scene, random, noise), label
