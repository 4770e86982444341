"""Run these with `pytest`. A script simulates the person, so they need no camera and take no time."""

from pathlib import Path

from behaviors.testing import play

BEHAVIOR = Path(__file__).with_name("behavior.yaml")


def test_brief_frown_does_not_offer_help() -> None:
    assert "offering" not in play(BEHAVIOR, "neutral 2, angry 1, neutral 5").states


def test_nod_accepts_offer() -> None:
    assert "help" in play(BEHAVIOR, "neutral 2, sad 4, nod").actions


def test_shake_declines_offer_and_offer_is_not_repeated() -> None:
    outcome = play(BEHAVIOR, "neutral 2, sad 4, shake, sad 30")
    assert outcome.states == ["working", "offering", "working"]
    assert "help" not in outcome.actions
