"""A behaviour as a Mermaid diagram."""

import re

from behaviors.conditions import build_condition
from behaviors.definition import ANY_STATE, Behavior, Do

_SYNTAX_PATTERN = re.compile(
    r"""[^\w ,.:()] | ^\d(?=\d*\))     # most punctuation, and a list's number
    | \.(?!\d) | :(?!\ )             # these are safe only as in 1.5 and in `do: x`
    | (?<![^\W_])_ | _(?![^\W_])     # emphasis
    | (?<=direction)\                # a keyword even inside quotes
    """,
    re.VERBOSE,
)


def format_mermaid(behavior: Behavior) -> str:
    """Return a flowchart. Arrows are numbered in the order in which they are tried; dotted ones only run actions."""
    nodes = {name: f"s{index}" for index, name in enumerate(behavior.states)}
    lines = ["flowchart TD", f'start(("{_format_label(behavior.name)}")) --> {nodes[behavior.initial]}']
    for name, state in behavior.states.items():
        label = _format_label(name, _format_actions("enter", state.on_enter), _format_actions("exit", state.on_exit))
        lines.append(f'{nodes[name]}("{label}")')
    if any(ANY_STATE in transition.from_ for transition in behavior.transitions):
        nodes[ANY_STATE] = "anywhere"
        lines.append('anywhere{{"any state"}}')
    for number, transition in enumerate(behavior.transitions, 1):
        cooldown = f"at most once in {transition.cooldown:g} s" if transition.cooldown else ""
        label = _format_label(
            f"({number}) {build_condition(transition.when).describe_requirement()}",
            cooldown,
            _format_actions("do", transition.do),
        )
        for source in dict.fromkeys(transition.from_):
            lines.append(
                f'{nodes[source]} {"-->" if transition.to else "-.->"}|"{label}"| {nodes[transition.to or source]}'
            )
    return "\n    ".join(lines) + "\n"


def _format_actions(prefix: str, actions: list[Do]) -> str:
    return f"{prefix}: {', '.join(action.name for action in actions)}" if actions else ""


def _format_label(*lines: str) -> str:
    """Join lines into a label, escaping as numeric entities whatever Mermaid could parse as syntax or markup."""
    return "<br>".join(_SYNTAX_PATTERN.sub(_format_entity, line) for line in lines if line)


def _format_entity(match: re.Match[str]) -> str:
    return f"#{ord(match[0])};"
