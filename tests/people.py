"""Distinct synthetic people: the bundled clip's face, with another skin tone, hair, brows and shirt drawn for each."""

from functools import cache

import cv2
import numpy as np

from benchmarks._synthetic_scene import SPRITE_SCALE, SPRITE_SIZE, Sprite, get_sprite_coordinates
from recognizer.detection.face_detector import FaceDetector
from recognizer.geometry import LANDMARK_TEMPLATE, extract_color_crop
from tests.faces import get_clip_frame


def _create_texture(random, color, cell_count):
    pattern = cv2.resize(random.uniform(0.5, 1.5, (cell_count, cell_count)), (SPRITE_SIZE, SPRITE_SIZE))
    return pattern[..., None] * color


@cache
def create_sprite(person, expression="neutral"):
    random, frame = np.random.default_rng(person), get_clip_frame(expression)
    transform = FaceDetector().find(frame)[0].pose.scale_by(SPRITE_SCALE)
    image = extract_color_crop(frame, transform, SPRITE_SIZE) * random.uniform(0.6, 1.1) * random.uniform(0.9, 1.1, 3)
    y, x = get_sprite_coordinates()
    hairline = random.uniform(-0.5, -0.36) + random.uniform(-0.3, 0.3) * x
    head = np.hypot(x / 0.6, (y + 0.1) / 0.8) < 1
    hair, shirt = head & ((y < hairline) | (abs(x) > 0.5)), np.hypot(x / 1.25, (y - 1.7) / 0.95) < 1
    image[hair] = _create_texture(random, random.uniform(25, 130) * random.uniform(0.8, 1.2, 3), 40)[hair]
    image[shirt] = _create_texture(random, random.uniform(40, 170, 3), 20)[shirt]
    brow_y = random.uniform(-0.3, -0.19) + random.uniform(-0.15, 0.15) * (abs(x) - 0.2)
    image[(abs(abs(x) - 0.22) < random.uniform(0.08, 0.16)) & (abs(y - brow_y) < random.uniform(0.015, 0.03))] *= 0.4
    image *= _create_texture(random, 0.4, 36) + 0.6  # simulates the shading of a differently shaped face
    opacity = cv2.blur((head | shirt | ((abs(x) < 0.3) & (y > 0))).astype(np.float32), (3, 3))
    landmarks = LANDMARK_TEMPLATE / SPRITE_SCALE * SPRITE_SIZE + (SPRITE_SIZE - 1) / 2 * (1 + 1j)
    return Sprite(image.clip(0, 255).astype(np.uint8), opacity, landmarks)


def create_portrait(person, expression="neutral"):
    """Return a 240×300 head for `compose_frame`, whose face is about 110 pixels wide."""
    image, opacity, _ = create_sprite(person, expression)
    blended = cv2.blendLinear(image, np.full_like(image, 205), opacity, 1 - opacity)
    return cv2.resize(blended[32:207, 42:182], (240, 300))
