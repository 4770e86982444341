"""Behaviours and helpers that several test files share."""

from hypothesis import settings
from hypothesis import strategies as st

from behaviors import Behavior
from behaviors.testing import play

TUTOR = """\
name: tutor
initial: working
states: [working, needs_help, away]
transitions:
  - from: working
    to: needs_help
    when: {emotion: [angry, sad], for: 3}      # seconds
    cooldown: 60
    do: [{name: offer_hint, data: {text: "Want a hint?"}}]
  - {from: needs_help, to: working, when: {signal: answered}}
  - {from: "*", to: away, when: {absent: true, for: 10}}
  - {from: away, to: working, when: {absent: false}}
"""

quick_settings = settings(derandomize=True, deadline=None, database=None, max_examples=60)

script_strategy = st.lists(
    st.builds(
        "{} {}".format,
        st.sampled_from(["sad", "sad", "angry", "happy", "unsure", "absent", "neutral turned"]),
        st.sampled_from([0.2, 0.5, 1, 2.5, 4]),
    ),
    min_size=1,
    max_size=10,
).map(", ".join)


def make_behavior(states, *transitions, more=""):
    return Behavior.parse(f"name: test\nstates: {states}\ntransitions: [{', '.join(transitions)}]\n{more}")


def make_conditional_behavior(when):
    return make_behavior("[before, after]", f"{{from: before, to: after, when: {when}}}")


def get_first_fire_time(when, script):
    """Return the time at which the condition first holds during the script, or None."""
    return next((round(message.t, 1) for message in play(make_conditional_behavior(when), script).messages), None)


def summarize_decisions(decisions):
    return [(round(message.t, 1), getattr(message, "state", None) or f"!{message.name}") for message in decisions]
