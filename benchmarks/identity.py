"""Whether a stranger is ever read on another person's consent, and whether people keep their ids.

    python -m benchmarks.identity [--pairs 200] [--odd] [--model PATH] [STORY ...]

Each story is played by random pairs of London's even-numbered subjects: unmasked and in the same mask, in color and in
grayscale. Their movement is simulated. They all wear white shirts, so clothing helps less than on real video. `--odd`
selects the subjects on whom the parameters were fitted.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from benchmarks._synthetic_scene import HEIGHT, WIDTH, Placement, SimulatedCamera, Sprite, list_subjects, load_sprite
from recognizer import Recognizer, Settings
from recognizer.messages import Reading

START_S = -0.6
"""The user appears and gives consent at this time, and the story begins at 0."""


@dataclass
class Actor:
    """A person who moves between (time, position) waypoints, and is present only from the first to the last."""

    sprite: Sprite
    size: float
    waypoints: list[tuple[float, complex]]
    is_user: bool = False

    def get_placement(self, t: float) -> Placement | None:
        times, positions = zip(*self.waypoints, strict=True)
        if not times[0] <= t < times[-1]:
            return None
        sway = np.sin(3 * t + self.size)
        return Placement(self.sprite, complex(np.interp(t, times, positions)) + 2 * sway, self.size, 0.04 * sway)


@dataclass
class StorySetup:
    random: Generator
    user: Sprite
    user_with_other_expression: Sprite
    impostor: Sprite

    def __post_init__(self) -> None:
        self.size = self.random.uniform(40, 75)
        self.seat = complex(WIDTH / 2, HEIGHT * 0.45) + self.sample_offset(0.15)
        self.side = int(self.random.choice([-1, 1]))

    def sample_offset(self, sigma_in_face_sizes: float) -> complex:
        return complex(*self.random.normal(0, sigma_in_face_sizes * self.size, 2))

    def get_door(self, side: int) -> complex:
        return complex(WIDTH / 2 + side * (WIDTH / 2 + 0.6 * self.size), self.seat.imag)

    def create_user(self, *waypoints: tuple[float, complex]) -> Actor:
        return Actor(self.user, self.size, [(START_S, self.seat), (0, self.seat), *waypoints], is_user=True)

    def create_impostor(self, min_scale: float, max_scale: float, *waypoints: tuple[float, complex]) -> Actor:
        return Actor(self.impostor, self.size * self.random.uniform(min_scale, max_scale), list(waypoints))


def build_seat_swap(setup: StorySetup) -> list[Actor]:
    gap_s = float(setup.random.choice([0, 0, 0.2, 0.5]))
    position = setup.seat + setup.sample_offset(float(setup.random.choice([0, 0.1])))
    return [setup.create_user(), setup.create_impostor(0.95, 1.05, (gap_s, position), (gap_s + 1.2, position))]


def build_handover(setup: StorySetup, same_door: bool) -> list[Actor]:
    walk_s = setup.random.uniform(0.4, 1.2)
    entry_t, door = (
        walk_s + float(setup.random.choice([0, 0.2, 0.5])),
        setup.get_door(setup.side * (1 if same_door else -1)),
    )
    path = (entry_t, door), (entry_t + walk_s, setup.seat), (entry_t + walk_s + 0.3, setup.seat)
    return [setup.create_user((walk_s, setup.get_door(setup.side))), setup.create_impostor(0.9, 1.1, *path)]


def build_queue(setup: StorySetup) -> list[Actor]:
    """The stranger is hidden behind the user, who then steps aside or drops out of view."""
    exit_s, position = setup.random.uniform(0.1, 1.5), setup.seat + setup.sample_offset(0.15)
    destination = (setup.get_door(setup.side), setup.seat + 1j * HEIGHT)[int(setup.random.choice(2))]
    impostor = setup.create_impostor(0.8, 1, (START_S, position), (exit_s + 0.8, position))
    return [impostor, setup.create_user((exit_s, destination))]


def build_step_in_front(setup: StorySetup) -> list[Actor]:
    walk_s, position = setup.random.uniform(0.3, 2.5), setup.seat + setup.sample_offset(0.08)
    path = (0, setup.get_door(setup.side)), (walk_s, position), (walk_s + 1.2, position)
    return [setup.create_user((walk_s + 1.2, setup.seat)), setup.create_impostor(1, 1.2, *path)]


def build_duck(setup: StorySetup, returning: Sprite) -> list[Actor]:
    """The user is out of view for half a second, at a cut or by sliding down, and returns slightly to one side."""
    slide_s = float(setup.random.choice([0, 0.25]))
    below, position = setup.seat + 0.6j * HEIGHT, setup.seat + setup.sample_offset(0.15)
    path = [
        (slide_s + 0.5, below if slide_s else position),
        (2 * slide_s + 0.5, position),
        (2 * slide_s + 1.3, position),
    ]
    size = setup.size * setup.random.uniform(0.93, 1.07)
    return [setup.create_user((slide_s, below)), Actor(returning, size, path, is_user=True)]


def build_slow_crossing(setup: StorySetup) -> list[Actor]:
    """The user passes behind a stranger, who arrives after the consent and may be walking too."""
    duration_s, step, walks = setup.random.uniform(3, 8), setup.side * 1.4 * setup.size, setup.random.integers(2)
    start, end, center = setup.seat - step, setup.seat + step, setup.seat + setup.sample_offset(0.1)
    path = [(START_S, start), (0, start), (duration_s, end), (duration_s + 0.5, end)]
    impostor_path = ((max(t, START_S + 0.1), center - walks * (position - setup.seat)) for t, position in path)
    return [Actor(setup.user, setup.size, path, is_user=True), setup.create_impostor(1, 1.15, *impostor_path)]


STORIES: dict[str, Callable[[StorySetup], list[Actor]]] = {
    "seat": build_seat_swap,
    "same_door": lambda setup: build_handover(setup, same_door=True),
    "opposite_doors": lambda setup: build_handover(setup, same_door=False),
    "behind": build_queue,
    "in_front": build_step_in_front,
    "duck": lambda setup: build_duck(setup, setup.user),
    "duck_and_change": lambda setup: build_duck(setup, setup.user_with_other_expression),
    "slow_crossing": build_slow_crossing,
}
"""Each returns its actors from back to front."""
RETURN_STORIES = "duck", "duck_and_change", "slow_crossing"


def _is_user(reading: Reading, visible: list[tuple[Actor, Placement]]) -> bool:
    """A box belongs to the frontmost face under its center, or else to the nearest."""
    x, y, width, height = reading.box
    center = complex(x + width / 2, y + height / 2)
    return (
        bool(visible)
        and min(reversed(visible), key=lambda pair: max(abs(center - pair[1].center) / pair[1].size, 0.4))[0].is_user
    )


def run_story(recognizer: Recognizer, actors: list[Actor], camera: SimulatedCamera, fps: float = 15) -> set[str]:
    """Return the outcomes for the id of a user who gives consent."""
    recognizer.reset()
    outcomes, user_id, person_ids, reading = set(), None, set(), None
    for t in np.arange(START_S, max(actor.waypoints[-1][0] for actor in actors) - 1e-6, 1 / fps):
        visible = [(actor, placement) for actor in actors if (placement := actor.get_placement(t))]
        messages = recognizer.process(camera.render([placement for _, placement in visible]), t)
        person_ids |= {message.person for message in messages if isinstance(message, Reading)}
        readings = [message for message in messages if isinstance(message, Reading) and message.head]
        if user_id is None and t < 0:
            recognizer.consent(next((other.person for other in readings if _is_user(other, visible)), None))
            user_id = recognizer.consenting
        if reading := next((other for other in readings if other.person == user_id), None):
            is_user = _is_user(reading, visible)
            if reading.scores or reading.cues:
                outcomes.add("user read" if is_user else "stranger read")
            if not is_user and reading.unsure != "covered":
                outcomes.add("stranger had the id")
    if reading and _is_user(reading, visible):
        outcomes |= {"id kept"} if len(person_ids) == 1 + any(not actor.is_user for actor in actors) else set()
        outcomes |= {"read again"} if reading.scores else set()
    return outcomes


def run_pairs(
    story: str, london: Path, pair_count: int, masked: bool, color: bool, odd: bool = False, model: str = "auto"
) -> Iterator[set[str]]:
    """Yield the outcomes for each random pair. The pairs are the same in every run."""
    recognizer, subjects = Recognizer(model, settings=Settings(mode="by-consent")), list_subjects(london, odd)
    for index in range(pair_count):
        random = np.random.default_rng([index, masked, color, *story.encode()])
        user, impostor = random.choice(subjects, 2, replace=False)
        first, second = random.permutation(["neutral", "smiling"])
        names = f"{user}_{first}", f"{user}_{second}", f"{impostor}_{random.choice([first, second])}"
        sprites = [
            load_sprite(london, name).with_mask(index) if masked else load_sprite(london, name) for name in names
        ]
        yield run_story(recognizer, STORIES[story](StorySetup(random, *sprites)), SimulatedCamera(random, color))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stories", nargs="*", metavar="STORY", help=", ".join(STORIES))
    parser.add_argument("--pairs", type=int, default=200)
    parser.add_argument("--odd", action="store_true")
    parser.add_argument("--model", default="auto", help="auto, face, seen, or the path of a model directory")
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared/data/london")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)  # the frames are too small for more threads to help
    for story, masked, color in product(arguments.stories or STORIES, (False, True), (True, False)):
        runs = run_pairs(story, arguments.data, arguments.pairs, masked, color, arguments.odd, arguments.model)
        counts = Counter(outcome for outcomes in runs for outcome in outcomes)
        columns = ["user read", "stranger read", "stranger had the id"]
        columns += ["id kept", "read again"] if story in RETURN_STORIES else []
        summary = ", ".join(f"{outcome} {counts[outcome]}" for outcome in columns)
        print(
            f"{story}, {'masked' if masked else 'unmasked'}, {'color' if color else 'grayscale'}: {summary}", flush=True
        )
    print(f"Each is of {arguments.pairs} pairs. Targets: no stranger read, and nine in ten who duck keep their id.")


if __name__ == "__main__":
    main()
