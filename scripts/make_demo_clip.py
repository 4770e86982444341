"""Make the clip that `hci demo` plays: a person who does not exist, morphing between average faces.

    python -m scripts.make_demo_clip ../shared/data hci/demo/clip.mp4

It needs ffmpeg, and a directory that holds london/, fer2013/ and face_motion/. It takes about two minutes.
"""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import typer

from recognizer.arrays import Floats, Image
from scripts.demo_clip import averages
from scripts.demo_clip.avatar import Avatar, tilt_forward
from scripts.demo_clip.background import HEIGHT, WIDTH, draw_background
from scripts.demo_clip.warping import gaussian_blur, make_ellipse_mask, smoothstep

FPS, SECONDS = 30, 22
EXPRESSION_INTERVALS = [
    ("happy", 2.0, 5.0),
    ("surprise", 6.0, 8.3),
    ("angry", 8.5, 12.6),
    ("sad", 12.6, 15.4),
    ("happy", 15.7, 20),
]
"""Each expression, with the seconds at which its onset and its offset start."""
TRANSITION_S = 0.4
BLINK_TIMES = [1.0, 5.6, 8.6, 15.7]
"""Between expressions, because the closed eyelids come from a neutral face."""
EXIT_TIME = 18.0
PITCHES = {"happy": 0.015, "surprise": 0.03, "angry": -0.03, "sad": -0.04}
"""How far each expression raises the head, in radians."""
NOD_TIME, NOD_S, NOD_DEPTH = 16.5, 1.3, 0.4
"""When the nod starts, how long its two dips take, and how deep they go."""


def compute_drift(t: float, seed: int) -> float:
    """Return a slow, aperiodic signal between about -1 and 1, which does not repeat."""
    return float(np.sin(t * np.array([0.53, 1.21, 2.3]) * (1 + seed / 9) + seed * 2.1) @ [0.6, 0.3, 0.1])


def compute_nod_angle(progress: float) -> float:
    """Return the relative downward pitch at this `progress` from 0 to 1. It rises a little between the dips."""
    return float(np.sin(2 * np.pi * progress) ** 2 * 1.25 - 0.45 * np.sin(np.pi * progress) ** 2)


def render_scene(avatar: Avatar, background: Floats, t: float) -> Floats:
    """Return the scene at `t` seconds."""
    weights = dict.fromkeys(PITCHES, 0.0)
    for name, start, end in EXPRESSION_INTERVALS:
        envelope = smoothstep(t, start, start + TRANSITION_S) * smoothstep(t, end + TRANSITION_S, end)
        weights[name] += float(envelope) * (0.97 + 0.04 * compute_drift(3 * t, 6))
    pitch = 0.03 * compute_drift(t, 1) + sum(PITCHES[name] * weight for name, weight in weights.items())
    weights["blink"] = max(
        float(smoothstep(t, at - 0.08, at) * smoothstep(t, at + 0.17, at + 0.03)) for at in BLINK_TIMES
    )
    exit_progress = float(smoothstep(t, EXIT_TIME, EXIT_TIME + 1.8))
    figure = avatar.draw(
        weights, 0.06 * compute_drift(t, 2) + 0.4 * min(exit_progress, 0.4), pitch, 0.03 * compute_drift(t, 3)
    )
    if NOD_TIME < t < NOD_TIME + NOD_S:
        figure = tilt_forward(figure, NOD_DEPTH * compute_nod_angle((t - NOD_TIME) / NOD_S))
    scale = 1 + 0.012 * compute_drift(t, 4) + 0.03 * weights["angry"] - 0.015 * weights["surprise"]
    transform = cv2.getRotationMatrix2D((WIDTH / 2, 420), 0.6 * compute_drift(t, 0) - 12 * exit_progress, scale)
    transform[:, 2] += np.array([7 * compute_drift(t, 5) + 760 * exit_progress, -36 + 1.2 * np.sin(1.6 * t)])
    figure = cv2.warpAffine(figure, transform, (WIDTH, HEIGHT), None, cv2.INTER_CUBIC)
    figure = cv2.blur(figure, (1 + int(40 * exit_progress * (1 - exit_progress)), 1))
    opacity = figure[..., 3:].clip(0, 1)
    return np.asarray(figure[..., :3] * opacity + background * (1 - opacity))


def render_frames(avatar: Avatar) -> Iterator[Image]:
    """Yield each frame as a webcam would give it: sharpened, darker in the corners, and a little noisy."""
    background, rng = draw_background(), np.random.default_rng(0)
    vignette = 0.8 + 0.2 * make_ellipse_mask(WIDTH, (WIDTH / 2, HEIGHT / 2), (520, 460), 0.3)[:HEIGHT]
    for index in range(FPS * SECONDS):
        scene = render_scene(avatar, background, index / FPS)
        scene += 0.45 * (scene - gaussian_blur(scene, 1.1))
        noise = 1.6 * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
        yield (scene * vignette + noise).clip(0, 255).astype(np.uint8)


def encode_video(images: Iterator[Image], out: Path) -> None:
    raw = f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -"
    h264 = "-c:v libx264 -preset slow -crf 20 -pix_fmt yuv420p -movflags +faststart"
    with subprocess.Popen(["ffmpeg", *f"-v error -y {raw} {h264}".split(), out], stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        ffmpeg.stdin.writelines(image.tobytes() for image in images)
    if ffmpeg.returncode:
        raise typer.Exit(ffmpeg.returncode)


def main(data: Path, out: Path) -> None:
    """Make the demonstration clip OUT from the datasets in DATA."""
    expressions = averages.average_expressions(data) | {"happy": averages.average_smile(data)}
    avatar = Avatar(averages.average_head(data), expressions)
    encode_video(render_frames(avatar), out)


if __name__ == "__main__":
    typer.run(main)
