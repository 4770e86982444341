"""A lesson file. fractions.yaml is an example."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from behaviors.loading import read_yaml

MAX_CHARACTERS = 200_000
MAX_NUMBER_LENGTH = 200
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
NUMBER = re.compile(r"(?<![\d.])(-?)(?:(?:(\d+) )?(\d+/[1-9]\d*)|((?:0|[1-9]\d*)?\.\d+|0|[1-9]\d*))(?!\d)")
"""A fraction, a mixed number, a decimal or an integer. Leading zeros, as in 007, make it text."""

PlainText = Annotated[str, Field(pattern=r"\S"), AfterValidator(lambda text: CONTROL_CHARACTERS.sub("", text).strip())]
"""Non-empty text, with terminal control characters removed."""
AnswerList = Annotated[
    list[PlainText], Field(min_length=1), BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class LessonPrompt(BaseModel, extra="forbid"):
    ask: PlainText
    answer: AnswerList
    exact: bool = False
    """Whether the form of a number matters, as in "write 6/8 in its lowest terms"."""

    def is_correct(self, answer_text: str) -> bool:
        """Return whether `answer_text` is a listed answer or, unless `exact` is set, an equal number."""
        typed = normalize_answer(answer_text)
        if any(tokenize_answer(typed) == tokenize_answer(answer) for answer in self.answer):
            return True
        is_copied = any(match[0] == typed for match in NUMBER.finditer(normalize_answer(self.ask)))
        value = None if self.exact or is_copied else parse_number(typed)
        return value is not None and value in map(parse_number, self.answer)


class Question(LessonPrompt):
    level: int = 1
    hint: PlainText | None = None
    step: LessonPrompt | None = None
    """An easier question that leads to this one."""


class Lesson(BaseModel, extra="forbid"):
    version: Literal["1"] = "1"
    title: PlainText
    notes: PlainText | None = None
    """What the lesson teaches, shown above each question."""
    length: int = Field(default=10, ge=1)
    """The most questions in one session."""
    questions: list[Question] = Field(min_length=1)


def normalize_answer(text: str) -> str:
    text = unicodedata.normalize("NFC", text).casefold().translate(str.maketrans("’−", "'-"))
    return re.sub(" ?/ ?", "/", " ".join(text.split()))


def tokenize_answer(text: str) -> list[str]:
    """Ignore case, and spaces around signs: `3 / 4` is `3/4`, but `1 1/2` is not `11/2`."""
    return re.findall(r"\w+|\S", normalize_answer(text))


def parse_number(text: str) -> Fraction | None:
    """Return the exact value of `text`, or None if it is not a number."""
    if len(text) > MAX_NUMBER_LENGTH or not (match := NUMBER.fullmatch(normalize_answer(text))):
        return None
    sign, whole, fraction, decimal = match.groups()
    return (int(whole or 0) + Fraction(fraction or decimal)) * (-1 if sign else 1)


def load_lesson(path: Path, warn: Callable[[str], object] = print) -> Lesson:
    """Read a lesson, or raise `ValueError` with one line. Every value is read as text, so `0.50` stays as typed.

    `warn` is called with the line and the fix for each ambiguous value.
    """
    try:
        return Lesson.model_validate(read_yaml(path, MAX_CHARACTERS, warn=warn) or {})
    except ValidationError as error:
        first_error = error.errors()[0]
        location = " ".join(str(key + 1 if isinstance(key, int) else key) for key in first_error["loc"])
        problem = (
            f"{location or 'lesson'}: {'this is empty' if 'pattern' in first_error['type'] else first_error['msg']}"
        )
    raise ValueError(f"{path}: {' '.join(CONTROL_CHARACTERS.sub('', problem).split())}")
