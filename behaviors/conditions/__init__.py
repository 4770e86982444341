"""Conditions at run time. Each evaluates itself against an `EvaluationContext`, and describes itself in words."""

from typing import TYPE_CHECKING

from behaviors.conditions.base import Condition
from behaviors.conditions.logic import AllCondition, AnyCondition, NotCondition
from behaviors.conditions.predicates import build_predicates
from behaviors.conditions.temporal import CountCondition, DurationCondition, WindowCondition

if TYPE_CHECKING:
    from behaviors.condition_spec import When


def build_condition(when: When | None) -> Condition:
    """Return a new run-time condition for the specification `when`."""
    if when is None:
        return Condition()
    predicates = build_predicates(when)
    children: list[Condition] = [predicate for predicate in predicates if predicate.has_duration]
    children += map(build_condition, when.all or ())
    if when.any:
        children.append(AnyCondition([build_condition(operand) for operand in when.any]))
    if when.not_:
        children.append(NotCondition(build_condition(when.not_)))
    if children:
        children = _apply_timer(children, when)
    if when.times and when.within:
        operand = _combine_all([*children, *(predicate for predicate in predicates if predicate.events)])
        count: list[Condition] = [CountCondition(operand, when.times, when.within)]
        children = count if children else _apply_timer(count, when)
        predicates = [predicate for predicate in predicates if not predicate.events]
    return _combine_all([*children, *(predicate for predicate in predicates if not predicate.has_duration)])


def _apply_timer(conditions: list[Condition], when: When) -> list[Condition]:
    """Wrap `conditions` in the `for` or the `share` of `when`, if it has one."""
    if when.for_:
        return [DurationCondition(_combine_all(conditions), when.for_)]
    if when.share and when.window:
        return [WindowCondition(_combine_all(conditions), when.share, when.window)]
    return conditions


def _combine_all(conditions: list[Condition]) -> Condition:
    return conditions[0] if len(conditions) == 1 else AllCondition(conditions)
