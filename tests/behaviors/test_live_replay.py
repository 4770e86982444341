"""A real hub in its own process, recorded through signals, a forget and a restart, replays to the same decisions."""

import json
import threading

from behaviors.replay import replay_recording
from hci.recording.jsonl import record_hub
from tests.behaviors.samples import make_behavior
from tests.hubs import HubProcess, wait_for_message, wait_until

BEHAVIOR = make_behavior(
    "{calm: , upset: {on_enter: hint}}",
    "{from: calm, to: upset, when: {emotion: sad, share: 30%, window: 1}, cooldown: 0.7}",
    "{from: upset, to: calm, when: {any: [{signal: answered}, {gesture: nod}, {after: 0.4}]}}",
    "{from: '*', when: {emotion: [sad, happy], for: 0.25}, do: note}",
    "{from: '*', when: {cue: smile, for: 0.1, gesture: nod}, do: agree}",
)


def test_hub_and_client_behaviors_replay_exactly(tmp_path):
    path, definition = tmp_path / "run.jsonl", tmp_path / "restless.json"
    definition.write_text(json.dumps(BEHAVIOR.to_dict()))
    source = "script:sad 0.5, nod, unsure 0.1, happy 0.3, nod, absent 0.1"

    def count_recorded(word):
        return path.read_text().count(f'"type":"{word}"') if path.exists() else 0

    def act_and_signal(app):
        wait_for_message(app, "action", name="hint", app=app.hello.client)
        app.signal("answered")

    with HubProcess(source, "--loop", "--behavior", definition) as hub:
        with hub.connect(app=True, behavior=BEHAVIOR) as persistent_app:
            act_and_signal(persistent_app)
            recorder = threading.Thread(target=record_hub, args=(path, hub.url, hub.token), daemon=True)
            recorder.start()
            wait_until(lambda: count_recorded("checkpoint"))
            with hub.connect(behavior=BEHAVIOR) as transient_app:
                act_and_signal(transient_app)
                transient_app.control("forget")
                wait_for_message(transient_app, "forget")
            wait_until(lambda: count_recorded("behavior.stopped"))
            wait_until(lambda: '"name":"agree"' in path.read_text())
            hub.restart()
            wait_for_message(persistent_app, "hello")
            wait_until(lambda: count_recorded("hello") == 2)
            act_and_signal(persistent_app)
            wait_for_message(persistent_app, "action", app=None)
        hub.restart("script:sad 1", "--wait", "--behavior", definition)  # its end is the recording's
        wait_until(lambda: not recorder.is_alive())

    assert count_recorded("signal") and count_recorded("forget")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    live = [line for line in lines if line["type"] in ("action", "state.changed")]
    assert len({line.get("app") for line in live}) >= 3
    unnumbered = [{key: value for key, value in line.items() if key != "seq"} for line in live]
    assert [decision.model_dump() for decision in replay_recording(BEHAVIOR, path)] == unnumbered
