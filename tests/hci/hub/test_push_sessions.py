"""One hub, many private sessions."""

import gc
import hmac
import json
import re
import shutil
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import hci
from behaviors import Behavior
from hci import auth, cli, protocol
from hci.hub.feeds.push import PushFeed
from hci.hub.session import Session
from hci.recording.jsonl import record_hub
from recognizer import Recognizer
from recognizer.models import onnx_model
from recognizer.settings import Settings
from tests.behaviors.samples import make_conditional_behavior
from tests.faces import get_clip_frame
from tests.hubs import (
    HINTS,
    TOGGLE,
    Relay,
    collect_messages,
    connect_to_hub,
    connect_to_session,
    create_local_hub,
    send_http_request,
    stream_image,
    wait_for_message,
    wait_until,
)


def fetch_context(hub, token, query=""):
    with urllib.request.urlopen(f"http{hub.url[2:-3]}/context?token={token}{query}") as response:
        return json.load(response)


def sign_token(hub, name, **options):
    return hci.session_token(name, secret=hub.token, **options)


def list_sessions(operator):
    return {item.name: item for item in wait_for_message(operator, "sessions").sessions}


def test_sessions_have_separate_people_behaviors_and_history():
    hints, called = Behavior.parse(HINTS), []
    hints.on("hint")(lambda action: called.append(action.source))
    with (
        create_local_hub("push", behaviors=[hints]) as hub,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")) as ann,
        stream_image(connect_to_session(hub, "bo"), get_clip_frame("happy")) as bo,
        connect_to_session(hub, "ann") as ann_backend,
        connect_to_hub(hub, app=True) as private,
    ):
        wait_for_message(ann, "action", name="hint")
        assert wait_for_message(ann_backend, "reading").emotion == "sad"
        bo.signal("answered")
        received = collect_messages(bo, "reading") + collect_messages(bo, "status") + collect_messages(bo, "status")
        assert {item.emotion for item in received if item.type == "reading"} == {"happy"}
        assert ([item.state for item in received[-1].behaviors], received[-1].subscribers) == (["calm"], 1)
        assert wait_for_message(ann, "status").behaviors[0].state == "upset"
        assert [item.type for item in collect_messages(private, "status")] == ["hello", "status"]
        emotions = [
            fetch_context(hub, item)["emotion"]
            for item in (sign_token(hub, "ann"), sign_token(hub, "bo"), sign_token(hub, "cy"))
        ]
        assert emotions == ["sad", "happy", None]
        assert fetch_context(hub, auth.derive_app_token(hub.token))["note"] is None
        assert fetch_context(hub, hub.token, "&session=bo")["emotion"] == "happy"
    assert called == ["push:ann"]


def test_session_token_opens_only_its_own_session(create_push_hub):
    with create_push_hub() as hub, create_local_hub() as with_a_camera, connect_to_session(hub, "ann"):
        valid_token = sign_token(hub, "bo")
        forged = valid_token.replace(valid_token.split(".")[1], sign_token(hub, "ann").split(".")[1])
        for target_hub, bad_token, query in [
            (hub, forged, ""),
            (hub, valid_token, "&session=ann"),
            (hub, auth.derive_app_token(hub.token), "&session=ann"),
            (with_a_camera, sign_token(with_a_camera, "bo"), ""),
        ]:
            with pytest.raises(urllib.error.HTTPError, match="401"):
                fetch_context(target_hub, bad_token, query)
            with pytest.raises(hci.WrongToken):
                hci.connect(f"{target_hub.url}?{query}", bad_token).receive(30)
        with connect_to_session(hub, "bo", types=["sessions", "preview", "status"]) as bo:
            bo.control("forget")
            received = collect_messages(bo, "status") + collect_messages(bo, "status")
        assert {item.type for item in received} == {"hello", "error", "status"}
        assert {item.code for item in received if item.type == "error"} == {"forbidden"}


def test_expired_token_closes_connection_and_token_function_renews_it(create_push_hub):
    with create_push_hub() as hub:
        fixed = hci.connect(hub.url, sign_token(hub, "ann", seconds=2))
        renewed = hci.connect(hub.url, lambda: sign_token(hub, "bo", seconds=2))
        with fixed, renewed:
            assert wait_for_message(fixed, "disconnected").code == 4001
            with pytest.raises(hci.WrongToken, match="expired"):
                fixed.run()
            assert wait_for_message(renewed, "hello").run == wait_for_message(renewed, "hello").run


def test_session_lingers_after_disconnect_then_is_freed():
    def count_live_objects():
        gc.collect()
        classes = (Session, PushFeed, Recognizer)
        return sum(
            type(item) in classes and "brief" in str(getattr(item, "name", "") or getattr(item, "source", ""))
            for item in gc.get_objects()
        )

    with create_local_hub("push", linger=3, behaviors=[Behavior.parse(TOGGLE)]) as hub:
        with stream_image(connect_to_session(hub, "brief"), get_clip_frame("sad")) as first:
            wait_for_message(first, "reading")
            first.signal("flip")
            wait_for_message(first, "action")
        first.close()
        with connect_to_session(hub, "brief") as second:
            assert (second.hello.run, second.hello.behaviors[0].state) == (first.hello.run, "up")
            assert count_live_objects() == 3
        connect_to_hub(hub, session="brief").run()  # the operator does not keep it
        wait_until(lambda: not count_live_objects())
        with connect_to_session(hub, "brief") as third:
            assert (third.hello.behaviors[0].state, third.hello.people) == ("down", [])


def test_lingering_limit_ends_oldest_session(monkeypatch):
    monkeypatch.setattr("hci.hub.push_session_manager.MAX_LINGERING", 2)
    with create_local_hub("push", linger=600) as hub, connect_to_hub(hub, types=["sessions"]) as operator:
        for name in ("ann", "bo", "cy"):
            with connect_to_session(hub, name):
                pass
        wait_until(
            lambda: {name: item.connections for name, item in list_sessions(operator).items()} == {"bo": 0, "cy": 0}
        )


def test_private_session_ends_on_disconnect():
    with create_local_hub("push") as hub, connect_to_hub(hub, types=["sessions"]) as operator:
        with connect_to_hub(hub, app=True) as app:
            wait_until(lambda: list(list_sessions(operator)) == [app.hello.session])
        wait_until(lambda: not list_sessions(operator))
        with pytest.raises(hci.NoSuchSession):
            connect_to_hub(hub, session=app.hello.session).receive(30)


def test_max_sessions_refuses_new_session_but_not_existing_session_or_operator(create_push_hub, monkeypatch):
    monkeypatch.setattr("hci.hub.refusals.RETRY_AFTER_S", 0)
    with (
        create_push_hub(max_sessions=2) as hub,
        connect_to_session(hub, "ann"),
        connect_to_hub(hub, app=True) as private,
    ):
        with pytest.raises(hci.NoHub, match="is full"):
            connect_to_session(hub, "bo").receive(30)
        with connect_to_session(hub, "ann"), connect_to_hub(hub):
            private.close()
            assert wait_for_message(connect_to_session(hub, "bo", wait=True), "hello").session == "bo"


def test_consent_and_withdrawal_apply_to_one_session(create_push_hub):
    with (
        create_push_hub(settings=Settings(mode="by-consent")) as hub,
        stream_image(connect_to_session(hub, "ann", behavior=HINTS), get_clip_frame("sad")) as ann,
        stream_image(connect_to_session(hub, "bo"), get_clip_frame("happy")) as bo,
    ):
        assert wait_for_message(ann, "reading").unsure == wait_for_message(bo, "reading").unsure == "not_read"
        ann.consent(True)
        wait_for_message(ann, "action", name="hint")
        assert fetch_context(hub, sign_token(hub, "bo"))["status"] == "not_read"
        bo.consent(True)
        wait_for_message(bo, "reading", emotion="happy")
        ann.consent(False)
        wait_for_message(ann, "consent.withdrawn")
        assert fetch_context(hub, sign_token(hub, "ann"))["note"] is None
        after = collect_messages(ann, "status") + collect_messages(ann, "status")
        assert "sad" not in "".join(item.model_dump_json(exclude={"behaviors"}) for item in after)
        assert after[-1].behaviors[0].state == "calm"
        assert fetch_context(hub, sign_token(hub, "bo"))["emotion"] == "happy"


def test_presence_only_session_gives_no_emotion():
    with (
        create_local_hub("push", settings=Settings(mode="presence-only")) as hub,
        connect_to_session(hub, "ann") as ann,
    ):
        ann.send_frame(get_clip_frame("happy"))
        reading = wait_for_message(ann, "reading")
    assert (reading.unsure, reading.cues) == ("not_read", {})


def test_operator_command_applies_to_observed_session_or_to_all_current_and_future(create_push_hub):
    with (
        create_push_hub() as hub,
        connect_to_hub(hub) as operator,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")) as ann,
    ):
        with connect_to_hub(hub, app=True, behavior=TOGGLE) as away:
            away.signal("flip")
            wait_for_message(away, "action")
        with connect_to_session(hub, "bo") as bo, connect_to_hub(hub, session="bo") as observer:
            wait_for_message(ann, "reading")
            observer.control("forget")
            wait_for_message(bo, "forget")
            operator.control("pause")
            assert "forget" not in [item.type for item in collect_messages(ann, "status", paused=True)]
            operator.control("forget")
            wait_for_message(ann, "forget")
        with connect_to_hub(hub, app=True, behavior=TOGGLE, snapshots=away.snapshots) as back:
            assert back.hello.paused
            assert wait_for_message(back, "state.changed").state == "down"
        operator.control("resume")
        assert wait_for_message(ann, "reading").person == 2


def test_forget_invalidates_snapshot_after_session_has_ended():
    with create_local_hub("push", linger=0) as hub:
        with connect_to_session(hub, "ann") as holder, connect_to_hub(hub, session="ann") as operator:
            with connect_to_session(hub, "ann", behavior=TOGGLE) as app:
                app.signal("flip")
                wait_for_message(app, "action")
            operator.control("forget")
            wait_for_message(holder, "forget")
            holder.close()
            operator.run()
        with connect_to_session(hub, "ann", behavior=TOGGLE, snapshots=app.snapshots) as back:
            assert back.hello.run != app.hello.run
            assert wait_for_message(back, "state.changed").reason == "asked to forget"


def test_documented_python_examples_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[3] / "docs/sessions.md").read_text(encoding="utf-8")
    sending, signing = re.findall(r"```python\n(.*?)```", page, re.S)
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("me.png", get_clip_frame("happy"))
    with create_local_hub("push") as hub:
        monkeypatch.setenv("HCI_URL", hub.url)
        monkeypatch.setenv("HCI_TOKEN", hub.token)
        exec(sending + signing, {})
    emotion, signed = capsys.readouterr().out.split()
    claim, _, signature = signed.rpartition(".")
    assert (emotion, claim.split(".")[:2]) == ("happy", ["session", "dXNlci00Mg"])
    assert signature == hmac.new(hub.token.encode(), f"seen-hci {claim}".encode(), "sha256").hexdigest()[:48]


def test_recording_contains_only_the_named_session(tmp_path):
    with create_local_hub("push", linger=0) as hub, connect_to_session(hub, "bo"), ThreadPoolExecutor() as pool:
        with pytest.raises(hci.HubError, match="session=NAME"):
            record_hub(tmp_path / "all.jsonl", hub.url, hub.token)
        with connect_to_session(hub, "ann lee") as ann, stream_image(ann, get_clip_frame("sad")):
            recording = pool.submit(record_hub, tmp_path / "ann.jsonl", f"{hub.url}?session=ann%20lee", hub.token)
            wait_for_message(ann, "status", subscribers=2)
            wait_for_message(ann, "status")
        assert recording.result(60)
    text = (tmp_path / "ann.jsonl").read_text()
    assert '"emotion":"sad"' in text and '"bo"' not in text and not (tmp_path / "all.jsonl").exists()


def test_reconnect_keeps_behavior_state_only_for_same_person():
    resetting_behavior = TOGGLE | {"reset_on_new_person": True}
    with create_local_hub("push") as hub, Relay(hub) as relay, connect_to_session(hub, "ann") as camera:
        with (
            stream_image(camera, get_clip_frame("happy")),
            connect_to_session(relay, "ann", behavior=resetting_behavior) as app,
        ):
            wait_for_message(app, "reading")
            app.signal("flip")
            wait_for_message(app, "action", name="rose")
            relay.disconnect()
            wait_for_message(app, "hello")
            wait_for_message(app, "reading")
            app.signal("flip")
            assert wait_for_message(app, "action").name == "fell"
            app.signal("flip")
            wait_for_message(app, "action", name="rose")
        wait_for_message(camera, "person.left")
        with (
            stream_image(camera, get_clip_frame("sad")),
            connect_to_session(hub, "ann", behavior=resetting_behavior, snapshots=app.snapshots) as back,
        ):
            assert wait_for_message(back, "state.changed").reason == "a new person"


def test_second_frame_sender_is_refused_until_first_stops():
    with (
        create_local_hub("push") as hub,
        connect_to_session(hub, "ann") as first,
        connect_to_session(hub, "ann") as second,
    ):
        with stream_image(first, get_clip_frame("happy")):
            wait_for_message(first, "reading")
            with stream_image(second, get_clip_frame("nobody")):
                assert "another connection" in wait_for_message(second, "error", code="unavailable").message
        with stream_image(second, get_clip_frame("sad")):
            wait_for_message(second, "reading", emotion="sad")


def test_withdrawal_takes_effect_while_scheduler_is_blocked():
    blocked, unblock = threading.Event(), threading.Event()

    class BlockingAnalyzer:
        cues = {"hang": "Nothing."}  # noqa: RUF012

        def update(self, sight):
            if sight.image.shape[1] == 300:
                blocked.set()
                unblock.wait(60)

    with (
        create_local_hub("push", settings=Settings(mode="by-consent"), analyzers=[BlockingAnalyzer]) as hub,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")) as ann,
        stream_image(connect_to_session(hub, "bo"), get_clip_frame("happy")[::2, 20:620:2]) as bo,
    ):
        wait_for_message(ann, "reading")
        ann.consent(True)
        wait_for_message(ann, "reading", emotion="sad")
        wait_for_message(bo, "reading")
        bo.consent(True)
        assert blocked.wait(60)
        ann.consent(False)
        wait_for_message(ann, "consent.withdrawn")
        unblock.set()
        assert {wait_for_message(ann, "reading").emotion for _ in range(5)} == {None}


def test_failing_session_ends_without_affecting_others(create_push_hub, monkeypatch, caplog):
    stages = Recognizer.in_stages
    monkeypatch.setattr(Recognizer, "in_stages", lambda self, *a: 1 / 0 if "bo" in self.source else stages(self, *a))
    with (
        create_push_hub() as hub,
        stream_image(connect_to_session(hub, "ann"), get_clip_frame("sad")) as ann,
        connect_to_session(hub, "bo") as bo,
    ):
        bo.send_frame(get_clip_frame("sad"))
        assert wait_for_message(bo, "disconnected").code == 1011
        assert "disconnected" not in [
            item.type for item in collect_messages(ann, "reading") + collect_messages(ann, "status")
        ]
    assert "a session failed" in caplog.text


@pytest.mark.parametrize("model", ["", "face.onnx"])
def test_custom_models_are_loaded_once(tmp_path, model):
    directory = shutil.copytree(onnx_model.WEIGHTS_DIRECTORY, tmp_path / "weights")
    with create_local_hub("push", model=directory / model) as hub:
        shutil.rmtree(directory)
        with connect_to_session(hub, "ann") as ann:
            ann.send_frame(get_clip_frame("happy"))
            assert wait_for_message(ann, "reading").emotion == "happy"


def test_pause_of_one_session_outlives_that_session_until_resume():
    with create_local_hub("push", linger=0) as hub:
        with connect_to_session(hub, "ann") as ann, connect_to_hub(hub, session="ann") as observer:
            observer.control("pause")
            wait_for_message(ann, "status", paused=True)
            ann.close()
            observer.run()
        with connect_to_session(hub, "ann") as returned, connect_to_session(hub, "bo") as bo:
            assert (returned.hello.run != ann.hello.run, returned.hello.paused, bo.hello.paused) == (True, True, False)
            with connect_to_hub(hub) as operator:
                operator.control("resume")
            wait_for_message(returned, "status", paused=False)


def test_ended_session_is_closed_and_its_name_refused_until_the_time_is_up(create_push_hub):
    with (
        create_push_hub() as hub,
        connect_to_hub(hub) as operator,
        connect_to_session(hub, "ann") as ann,
        connect_to_session(hub, "bo") as bo,
    ):
        operator.end_session("ann", refuse_for=600)
        ann.run()
        with pytest.raises(hci.WrongToken, match="the operator has ended this session"):
            connect_to_session(hub, "ann").receive(30)
        status, headers, _ = send_http_request(hub, f"/context?token={sign_token(hub, 'ann')}")
        assert (status, 500 < int(headers["Retry-After"]) <= 600, bo.connected) == (403, True, True)
        operator.end_session("ann", refuse_for=0.1)
        wait_until(lambda: send_http_request(hub, f"/ws?check&token={sign_token(hub, 'ann')}")[0] == 204)


def test_end_command_ends_session_and_reports_unknown_one():
    def run_end_command(*arguments):
        return CliRunner().invoke(cli.build_app("end"), ["end", *arguments, "--hub", hub.url, "--token", hub.token])

    with create_local_hub("push") as hub, connect_to_session(hub, "ann") as ann:
        assert run_end_command("ann").exit_code == 0
        ann.run()
        assert "no such session" in str(run_end_command("ann").exception)


def test_session_connection_limit_leaves_room_for_other_visitors_and_the_operator(create_push_hub, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_CLIENTS", 34)

    def open_socket(token, query=""):
        return stack.enter_context(connect(f"{hub.url}?types=&token={token}{query}")).recv(30)

    with create_push_hub() as hub, ExitStack() as stack:
        for _ in range(32):
            open_socket(sign_token(hub, "ann"))
        with pytest.raises(InvalidStatus, match="503") as refused:
            open_socket(sign_token(hub, "ann"))
        assert b"limit of 32 connections" in refused.value.response.body
        for name in ("bo", "cy"):
            open_socket(sign_token(hub, name))
        with pytest.raises(InvalidStatus, match="503"):
            open_socket(sign_token(hub, "di"))
        assert json.loads(open_socket(hub.token, "&session=ann"))["role"] == "operator"


def test_blendshapes_are_sent_while_a_behavior_uses_them():
    behavior = make_conditional_behavior("{blendshape: jawOpen, above: 0.6}")
    with create_local_hub("push") as hub, stream_image(connect_to_session(hub, "ann"), get_clip_frame("happy")) as ann:
        assert wait_for_message(ann, "reading").blendshapes is None
        with connect_to_session(hub, "ann", behavior=behavior):
            wait_until(lambda: wait_for_message(ann, "reading").blendshapes is not None)
        wait_until(lambda: wait_for_message(ann, "reading").blendshapes is None)
