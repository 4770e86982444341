"""Small datasets in the layouts that users have, made from the bundled clip's person, who does not exist."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

import hci
from recognizer.geometry import CropTransform, extract_crop
from recognizer.sources import open_file
from recognizer.training.datasets.landmarks import detect_frame_landmarks

MOMENTS = {"neutral": 45, "happy": 120, "surprise": 220, "angry": 310}
"""Frames of the clip."""
FER_NUMBERS = {"angry": 0, "happy": 3, "surprise": 5, "neutral": 6}
VOTES_HEADER = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"


@cache
def load_emotion_images():
    """A 640×480 picture of each emotion."""
    names, found = {number: name for name, number in MOMENTS.items()}, {}
    with open_file(str(Path(hci.__file__).parent / "demo/clip.mp4")) as clip:
        for number, frame in zip(range(max(names) + 1), clip, strict=False):
            if number in names:
                found[names[number]] = frame.image
    return found


@cache
def _face(emotion):
    return CropTransform.from_landmarks(detect_frame_landmarks(load_emotion_images()[emotion]))


def crop(emotion, variant=0, size=48):
    """A tight crop; no two variants are the same."""
    noise = np.random.default_rng(variant).integers(-2, 3, (size, size))
    return (extract_crop(load_emotion_images()[emotion], _face(emotion), size) + noise).clip(0, 255).astype(np.uint8)


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, image)[1].tofile(path)
    return path


def write_clip(path, emotion, frames=15, size=(640, 480)):
    """Write a clip at 30 frames a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for _ in range(frames):
        writer.write(cv2.resize(load_emotion_images()[emotion], size))
    writer.release()
    return path


def write_image_directories(root, people=6, image=crop):
    for person in range(people):
        for emotion in MOMENTS:
            save_image(root / emotion / f"person{person}" / "1.png", image(emotion, person))
    return root


def write_fer(directory, usages=("Training",) * 24 + ("PublicTest",) * 4 + ("PrivateTest",) * 4, votes=True):
    rows, ballots = ["emotion,pixels,Usage"], [VOTES_HEADER]
    for i, usage in enumerate(usages):
        emotion = list(MOMENTS)[i % 4]
        rows.append(f"{FER_NUMBERS[emotion]},{' '.join(map(str, crop(emotion, i).ravel()))},{usage}")
        counts = [9 * (column == (0, 1, 2, 4)[i % 4]) + (column == 3) for column in range(10)]
        ballots.append(f"{usage},fer{i:07d}.png,{','.join(map(str, counts))}")
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "fer2013.csv").write_text("\n".join(rows) + "\n")
    if votes:
        (directory / "fer2013new.csv").write_text("\n".join(ballots) + "\n")
    return directory


def write_ravdess(root, actors=(1, 13, 20)):
    for actor in actors:
        for emotion, number in (("neutral", 1), ("happy", 3)):
            write_clip(root / f"Actor_{actor:02d}" / f"01-01-{number:02d}-01-01-01-{actor:02d}.mp4", emotion)
    return root


def write_ck_plus(root, people=6, image=crop):
    """Each person has six frames from calm to happy, surprised, contemptuous, and to something that has no label."""
    for person in range(people):
        for take, (emotion, number) in enumerate([("happy", 5), ("surprise", 7), ("angry", 2), ("angry", None)], 1):
            directory, name = Path(f"S{person:03d}", f"{take:03d}"), f"S{person:03d}_{take:03d}"
            for frame in range(1, 7):
                face = image("neutral" if frame < 3 else emotion, 100 * person + 10 * take + frame)
                save_image(root / "cohn-kanade-images" / directory / f"{name}_{frame:08d}.png", face)
            for kind, text in (("Emotion", number and f"   {number:.7e}\n"), ("FACS", "   1.2e+01   0.0e+00\n")):
                (root / kind / directory).mkdir(parents=True)
                if text:
                    (root / kind / directory / f"{name}_00000006_{kind.lower()}.txt").write_text(text)
    return root


def write_raf_db(root, numbers=(("surprise", 1), ("happy", 4), ("angry", 6), ("neutral", 7)), train=20):
    """Return the list of labels of a subset, whose last four faces are for testing."""
    lines = []
    for i, name in enumerate([*(f"train_{n + 1:05d}" for n in range(train)), *(f"test_{n + 1:04d}" for n in range(4))]):
        emotion, number = numbers[i % 4]
        save_image(root / f"Image/aligned/{name}_aligned.jpg", crop(emotion, i, 100))
        save_image(root / f"Image/original/{name}.jpg", np.roll(load_emotion_images()[emotion][::2, ::2], i, 1))
        lines.append(f"{name}.jpg {number}\n")
    (root / "EmoLabel").mkdir()
    (root / "EmoLabel/list_patition_label.txt").write_text("".join(lines))
    return root / "EmoLabel/list_patition_label.txt"
