"""Interpreting and formatting the cross-validation of a profile or of custom cues."""

from collections import Counter
from collections.abc import Sequence

from recognizer.custom_cues.fitting import MIN_SEPARATION, CueValidation
from recognizer.emotions import Emotion
from recognizer.profiles.fitting import ProfileValidation

MIN_KAPPA = 0.3
"""The minimum chance-corrected accuracy. It equals an accuracy of 40% with seven expressions, and 65% with two."""


def _count_correct(predictions: dict[Emotion, list[Emotion]]) -> int:
    return sum(group.count(emotion) for emotion, group in predictions.items())


def _count_examples(validation: ProfileValidation) -> int:
    return sum(map(len, validation.with_profile.values()))


def is_acceptable(validation: ProfileValidation | None) -> bool:
    if validation is None:
        return True
    total = _count_examples(validation)
    chance_count = total / len(validation.with_profile)
    return _count_correct(validation.with_profile) - chance_count >= MIN_KAPPA * (total - chance_count)


def format_validation(validation: ProfileValidation | None) -> list[str]:
    """Return the lines of a table of the held-out examples, followed by advice."""
    if validation is None:
        return ["Not checked: that takes a clip, or two photos, of each expression. One photo each helps very little."]
    columns = validation.with_profile, validation.without_profile
    lines = ["Examples recognised while held out:", f"  {'':8}  {'profile':>9}  {'without':>9}"]
    for emotion, predictions in validation.with_profile.items():
        errors = Counter(prediction for prediction in predictions if prediction != emotion)
        confusions = f"  taken for {', '.join(name for name, _ in errors.most_common())}" if errors else ""
        counts = (f"{column[emotion].count(emotion)} of {len(predictions)}" for column in columns)
        lines.append("  {:8}  {:>9}  {:>9}{}".format(emotion, *counts, confusions))
    with_profile, without_profile = (_count_correct(column) / _count_examples(validation) for column in columns)
    lines.append(f"  {'all':8}  {with_profile:9.0%}  {without_profile:9.0%}")
    if validation.has_split_example:
        lines.append("An expression with one clip was checked on that clip's other half, which overstates accuracy.")
    if is_acceptable(validation) and with_profile <= without_profile:
        lines.append("The profile did no better than the models alone: you may not need it.")
    elif is_acceptable(validation):
        lines.append("Expect less on another day, in other light, or from expressions that are not posed.")
    return lines


def format_cue_validation(results: Sequence[CueValidation], held_out_unit: str) -> list[str]:
    """Return the lines of a table of each cue's results on held-out examples, followed by advice."""
    row_format = f"  {{:{max(len(result.name) for result in results)}}}  {{:>8}}  {{:>12}}  {{:>12}}"
    lines = [f"On held-out {held_out_unit}:", row_format.format("", "accuracy", "detected", "false alarms")]
    for result in results:
        correct_count = result.detected_count + result.other_example_count - result.false_alarm_count
        accuracy = f"{correct_count / (result.example_count + result.other_example_count):.0%}"
        detected = f"{result.detected_count} of {result.example_count}"
        false_alarms = f"{result.false_alarm_count} of {result.other_example_count}"
        lines.append(row_format.format(result.name, accuracy, detected, false_alarms))
    if held_out_unit != "people":
        lines.append("Expect less on another day, and much less on people who are not in the examples.")
    return lines


def describe_inseparable_cues(results: Sequence[CueValidation], held_out_unit: str) -> str | None:
    """Return which cues failed cross-validation and what to record, or None if all passed."""
    failures = [f"{r.name} from {r.nearest_label}" for r in results if r.separation < MIN_SEPARATION]
    if not failures:
        return None
    examples = "more people" if held_out_unit == "people" else "more clips"
    fix = f"record {examples} of each, with a stronger and more distinct expression, or leave one out with --names"
    return f"cannot tell {', or '.join(failures)}, so nothing was saved: {fix}"
