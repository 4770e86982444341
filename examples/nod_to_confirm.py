"""Ask a question, and take a nod or a shake of the head as the answer.

Start `hci serve --source demo` first, whose person nods after 17 seconds, or `hci serve` for your webcam.
"""

import hci

BEHAVIOR = """
name: confirm
states: [asking, answered]
transitions:
  - {from: asking, to: answered, when: {gesture: nod}, do: accepted}
  - {from: asking, to: answered, when: {gesture: shake}, do: declined}
  - {from: asking, to: answered, when: {after: 30}, do: unanswered}
"""


def ask_confirmation(question: str) -> bool:
    """Only a nod is a yes. It can be mistaken, so ask this way only about what can be undone."""
    with hci.connect(behavior=BEHAVIOR) as client:
        print(f"{question} Nod, or shake your head.", flush=True)
        for message in client:
            if message.type == "action" and message.behavior == "confirm":
                return message.name == "accepted"
    return False


print("Playing the next one." if ask_confirmation("Play the next episode?") else "Stopping here.")
