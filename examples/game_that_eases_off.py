"""A game of sums that gets harder, and eases off when you lose three lives quickly or stay upset.

Start `hci serve --source demo` first, or `hci serve` for your webcam. The game tells the behaviour of each life lost.
"""

import random
import time
from contextlib import suppress

import hci
from behaviors import Action

BEHAVIOR = """
name: difficulty
states: [playing]
transitions:
  - {from: playing, to: playing, when: {signal: died, times: 3, within: 30}, do: ease_off}
  - {from: playing, to: playing, when: {cue: upset, for: 4}, cooldown: 30, do: ease_off}
"""
client = hci.connect(behavior=BEHAVIOR, types=["action"])
level = 5


@client.on("ease_off")
def ease_off(action: Action) -> None:
    global level
    level = max(1, level - 2)
    print(f"\nDown to level {level}: {action.reason}.", flush=True)


with client, suppress(EOFError, KeyboardInterrupt):
    while True:
        a, b = (random.randint(level + 1, 3 * level) for _ in range(2))
        if input(f"Level {level}: {a} x {b} = ").strip() == str(a * b):
            level += 1
        else:
            print(f"It is {a * b}. You lose a life.", flush=True)
            client.signal("died")
        time.sleep(0.5)  # a pause between rounds
