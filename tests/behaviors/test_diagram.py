import re

from hypothesis import given
from hypothesis import strategies as st

from behaviors import Behavior
from behaviors.diagram import format_mermaid
from tests.behaviors.samples import make_behavior, quick_settings


def test_diagram_shows_order_cooldowns_and_actions():
    behavior = make_behavior(
        "{a: , end: {on_enter: bye}}",
        "{from: '*', to: end, when: {absent: true, for: 1.5}, cooldown: 9}",
        "{from: a, when: happy, do: say_hi}",
    )
    assert [line.strip() for line in format_mermaid(behavior).splitlines()] == [
        "flowchart TD",
        'start(("test")) --> s0',
        's0("a")',
        's1("end<br>enter: bye")',
        'anywhere{{"any state"}}',
        'anywhere -->|"(1) absent for 1.5 s<br>at most once in 9 s"| s1',
        's0 -.->|"(2) happy<br>do: say_hi"| s0',
    ]


@quick_settings
@given(st.lists(st.sampled_from([*'"<>&#;`*_%$|\\[]{}é-', "35", " ", "fa:fa-x", "direction LR"]), max_size=5))
def test_names_are_escaped_in_labels(pieces):
    name = f"x{''.join(pieces)}x"
    [label] = re.findall(r'^    s0\("(.*)"\)$', format_mermaid(Behavior(name=name, states=[name])), re.MULTILINE)
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label) == name
    assert not re.search(r'["<>&#`*%$|\\]|fa:fa|direction ', re.sub(r"#\d+;", "", label))
