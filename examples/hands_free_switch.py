"""Choose a phrase with no hands: turn your head to move through the list, and open your mouth to select.

Start `hci serve` first. It turns blendshapes on by itself, because the behaviour uses one.
"""

from contextlib import suppress

import hci

PHRASES = ["Yes", "No", "Water, please", "I need help"]
BEHAVIOR = """
name: switch
states: [scanning]
transitions:
  # Yaw is positive towards the right of the image, which is the user's left. A cooldown repeats a held turn.
  - {from: scanning, when: {head: yaw, below: -15, for: 0.3}, cooldown: 1, do: next}
  - {from: scanning, when: {head: yaw, above: 15, for: 0.3}, cooldown: 1, do: previous}
  # With no cooldown it fires once, until the mouth has closed. Use any movement that the user can hold.
  - {from: scanning, when: {blendshape: jawOpen, above: 0.4, for: 0.5}, do: select}
"""

index = 0
with hci.connect(behavior=BEHAVIOR, types=["action"]) as client, suppress(KeyboardInterrupt):
    print(f"> {PHRASES[index]}", flush=True)
    for message in client:
        if message.type != "action" or message.behavior != "switch":
            continue
        if message.name == "select":
            print(f"Selected: {PHRASES[index]}", flush=True)
        else:
            index = (index + (1 if message.name == "next" else -1)) % len(PHRASES)
            print(f"> {PHRASES[index]}", flush=True)
