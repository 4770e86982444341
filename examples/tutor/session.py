"""Question selection and help for one study session. Marks depend on answers only."""

from dataclasses import dataclass

from examples.tutor.lesson import Lesson, LessonPrompt, Question

HINT, STEP = "a hint", "an easier step"


@dataclass
class Attempt:
    question: Question
    has_hint: bool = False
    has_step: bool = False
    wrong_count: int = 0
    is_solved: bool = False


class StudySession:
    def __init__(self, lesson: Lesson) -> None:
        self.remaining_questions = list(lesson.questions)
        self.length = min(lesson.length, len(self.remaining_questions))
        self.completed_attempts: list[Attempt] = []
        self.adaptations: list[tuple[str, str]] = []
        """(adaptation, reason) pairs, oldest first."""
        self.step: LessonPrompt | None = None
        self.streak = 0
        self.attempt = self._pick_question(min(question.level for question in self.remaining_questions))

    @property
    def is_finished(self) -> bool:
        return len(self.completed_attempts) >= self.length

    @property
    def next_help(self) -> str | None:
        """Description of the help that `give_help` would give, or None if none is left."""
        attempt = self.attempt
        if attempt.question.hint and not attempt.has_hint:
            return HINT
        return STEP if attempt.question.step and not attempt.has_step else None

    def give_help(self, reason: str) -> bool:
        """Give the hint, or after that the easier step. Return whether there was one left to give."""
        attempt = self.attempt
        if self.next_help == HINT:
            attempt.has_hint = True
            self.adaptations.append(("Gave a hint", reason))
        elif self.next_help == STEP:
            attempt.has_step, self.step = True, attempt.question.step
            self.adaptations.append(("Added an easier step", reason))
        else:
            return False
        return True

    def submit_answer(self, answer_text: str, *, is_at_ease: bool) -> str:
        """Mark an answer, and return the feedback. The question's own answer counts even while a step is showing."""
        attempt, step = self.attempt, self.step
        if attempt.question.is_correct(answer_text):
            attempt.is_solved = True
            self._advance_question(is_at_ease)
            return f"✓ Right: {answer_text}. On to the next."
        if step:
            self.step = None
            prefix = "✓ Right:" if step.is_correct(answer_text) else "→ That step gives"
            return f"{prefix} {step.answer[0]}. Now the whole question."
        attempt.wrong_count += 1
        if self.give_help("that answer was not right") or attempt.wrong_count < 2:
            return f"✗ Not {answer_text}. Try {'the easier step' if self.step else 'again'}."
        self._advance_question(is_at_ease)
        return f"→ The answer was {attempt.question.answer[0]}. On to the next."

    def _advance_question(self, is_at_ease: bool) -> None:
        last, self.step = self.attempt, None
        self.completed_attempts.append(last)
        self.streak = self.streak + 1 if not (last.wrong_count or last.has_step) else 0
        if self.is_finished:
            return
        level, levels = last.question.level, {question.level for question in self.remaining_questions}
        if (self.streak >= 2 or (self.streak and is_at_ease)) and max(levels) > level:
            reason = f"you got {self.streak} in a row" if self.streak > 1 else "you got it at once, and looked pleased"
            self.adaptations.append(("Moved to harder questions", reason))
            level, self.streak = min(other for other in levels if other > level), 0
        elif (last.wrong_count > 1 or not last.is_solved) and min(levels) < level:
            self.adaptations.append(("Moved to easier questions", "that one took several tries"))
            level = max(other for other in levels if other < level)
        self.attempt = self._pick_question(level)

    def _pick_question(self, level: int) -> Attempt:
        question = min(self.remaining_questions, key=lambda question: abs(question.level - level))
        self.remaining_questions.remove(question)
        return Attempt(question)
