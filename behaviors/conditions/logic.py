"""`not`, `all` and `any`."""

from collections.abc import Sequence
from typing import override

from behaviors.conditions.base import Condition
from behaviors.context import YES, EvaluationContext


class NotCondition(Condition):
    def __init__(self, operand: Condition) -> None:
        self.operand, self.children = operand, [operand]

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return -self.operand.evaluate(context)

    @override
    def set_timers(self, *, elapsed: bool) -> None:
        """Do nothing: a timer in the operand makes this false when it elapses, so this does not wait for it."""

    @override
    def consume_events(self) -> None:
        """Do nothing: a count in the operand must stay equal to the same count outside a `not`."""

    @override
    def describe_requirement(self) -> str:
        text = self.operand.describe_requirement()
        return f"not ({text})" if " " in text else f"not {text}"


class AllCondition(Condition):
    def __init__(self, children: Sequence[Condition]) -> None:
        self.children = children

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return min([child.evaluate(context) for child in self.children])  # no short circuit, so every timer advances

    @override
    def holds_by_face(self, context: EvaluationContext) -> bool:
        return any(child.holds_by_face(context) for child in self.children)

    @override
    def describe_requirement(self) -> str:
        return " and ".join(add_parentheses(child, child.describe_requirement()) for child in self.children)

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        return " and ".join(
            add_parentheses(child, child.describe_reason(context, sustained)) for child in self.children
        )


class AnyCondition(Condition):
    def __init__(self, children: Sequence[Condition]) -> None:
        self.children = children

    @override
    def evaluate(self, context: EvaluationContext) -> int:
        return max([child.evaluate(context) for child in self.children])

    @override
    def holds_by_face(self, context: EvaluationContext) -> bool:
        return any(child.holds_by_face(context) for child in self.children if child.evaluate(context) == YES)

    @override
    def describe_requirement(self) -> str:
        return " or ".join(add_parentheses(child, child.describe_requirement()) for child in self.children)

    @override
    def describe_reason(self, context: EvaluationContext, sustained: bool = False) -> str:
        if sustained:
            return self.describe_requirement()
        return max(self.children, key=lambda child: child.evaluate(context)).describe_reason(context)


def add_parentheses(condition: Condition, text: str) -> str:
    """Return the description `text` of `condition`, in parentheses if it would be ambiguous inside a longer one."""
    is_compound = isinstance(condition, AllCondition | AnyCondition) and (" and " in text or " or " in text)
    return f"({text})" if is_compound else text
