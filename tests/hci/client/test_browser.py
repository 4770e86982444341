"""client.js in Chromium, imported from the hub by a page on another port."""

import re
import shutil
import signal
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from hci import auth
from tests.hubs import HINTS, TOGGLE, HubProcess, Relay, create_local_hub

START = """async ([module, options]) => {
    const { connect } = await import(module);
    window.hub = connect(options);
    window.seen = [];
    const read = async () => { for await (const message of hub) seen.push(message); };
    window.done = read().then(() => "ended", (error) => error.code);
}"""
ACTIONS = "seen.filter((message) => message.type === 'action').map((action) => action.name)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield directory, f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def tab():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.fixture
def page(tab, site):
    tab.goto(site[1])
    return tab


def get_module_url(hub):
    return f"http://127.0.0.1:{hub.port}/client.js"


def start(page, hub, **options):
    page.evaluate(START, [get_module_url(hub), {"token": auth.derive_app_token(hub.token)} | options])


def test_documented_page_shows_emotion(page, site):
    manual = (Path(__file__).parents[3] / "docs/protocol.md").read_text(encoding="utf-8")
    with create_local_hub("script:happy 600") as hub:
        (site[0] / "app.html").write_text(
            re.search(r"```html\n(.*?)```", manual, re.S)[1].replace("8765", str(hub.port))
        )
        page.goto(f"{site[1]}app.html#{auth.derive_app_token(hub.token)}")
        expect(page.locator("output")).to_have_text("happy", timeout=30_000)
        assert "#" not in page.url


def test_behavior_survives_restart_and_source_end_ends_iteration(page):
    with create_local_hub("script:sad 600") as hub:
        start(page, hub, behavior=[TOGGLE, HINTS], types=["action"])
        page.wait_for_function(f"{ACTIONS}.length")
        page.evaluate(
            "hub.on('praise', () => { throw Error('harmless') }); hub.on('praise', (a) => window.praised = a); 0"
        )
    page.wait_for_function("!hub.connected")
    page.evaluate("hub.signal('answered')")
    with create_local_hub("script:sad 1", port=hub.port, token=hub.token):
        assert page.evaluate("done") == "ended"
    assert page.evaluate("seen.map((message) => message.type)") == [
        "hello",
        "action",
        "disconnected",
        "hello",
        "action",
    ]
    assert page.evaluate(ACTIONS) == ["hint", "praise"]
    assert page.evaluate("praised.behavior") == "hints"


@pytest.mark.parametrize("cut_at", [b'"action"', b'"signal":1'])
def test_signal_applies_exactly_once_across_disconnect(page, cut_at):
    with create_local_hub() as hub, Relay(hub) as relay:
        relay.drop_from = cut_at
        start(page, hub, url=relay.url, behavior=TOGGLE, types=["action", "signal"])
        page.evaluate("for (let n = 0; n < 25; n++) hub.signal('flip'); hub.signal('last')")
        page.wait_for_function("seen.some((message) => message.name === 'last')")
        assert page.evaluate("seen.some((message) => message.type === 'disconnected')")
        assert page.evaluate(ACTIONS) == ["rose", "fell"] * 12 + ["rose"]
        assert page.evaluate("hub.close(), done") == "ended"


def test_frozen_hub_disconnects_only_clients_that_expect_heartbeat(page):
    with HubProcess() as hub:
        start(page, hub, types=["action"])
        page.wait_for_function("hub.connected && (window.quiet = hub)")
        page.evaluate("window.breaks = 0; quiet.onMessage('disconnected', () => breaks++); 0")
        start(page, hub, behavior=TOGGLE, types=["action"])
        page.evaluate("hub.signal('flip')")
        page.wait_for_function(f"{ACTIONS}.length")
        hub.process.send_signal(signal.SIGSTOP)
        page.wait_for_function("!hub.connected")
        assert page.evaluate("seen.at(-1).reason") == "the hub has stopped answering"
        page.evaluate("hub.signal('flip')")
        hub.process.send_signal(signal.SIGCONT)
        page.wait_for_function(f"{ACTIONS}.length > 1")
        assert page.evaluate(f"[{ACTIONS}, breaks]") == [["rose", "fell"], 0]


def test_wrong_token_invalid_behavior_and_missing_hub_throw(page):
    with create_local_hub() as hub:
        start(page, hub, token="wrong")
        assert page.evaluate("done") == "wrong-token"
        start(page, hub, behavior="states: [a]\ninitial: b")
        assert page.evaluate("done") == "refused"
    start(page, hub)  # the module is loaded already
    assert page.evaluate("done") == "no-hub"


def test_forever_survives_ended_source_and_refused_token(page):
    with create_local_hub("script:sad 0.3") as hub:
        start(page, hub, types=["emotion.changed"], forever=True)
        page.wait_for_function("seen.at(-1)?.code === 1000")
    with create_local_hub(port=hub.port):
        page.wait_for_function("hub.refusal?.code === 'wrong-token'")
    with create_local_hub("script:happy 600", port=hub.port, token=hub.token):
        page.wait_for_function("seen.at(-1).emotion === 'happy' && !hub.refusal")
        assert page.evaluate("hub.close(), done") == "ended"


def test_slow_iteration_skips_readings_but_no_changes(page):
    slow = """async ([module, token]) => {
        const hub = (await import(module)).connect({ token }), seen = [];
        for await (const message of hub) { seen.push(message); await hub.closed; }
        return seen;
    }"""
    with create_local_hub("script:happy 0.5, sad 0.5, fear 0.2") as hub:
        messages = page.evaluate(slow, [get_module_url(hub), hub.token])
    assert [item["emotion"] for item in messages if item["type"] == "emotion.changed"] == ["happy", "sad", "fear"]
    assert min(item["t"] for item in messages if item["type"] == "reading") > 0.6


def test_page_receives_gestures_and_runs_gesture_behavior(page):
    behavior = "{name: ask, states: [a], transitions: [{from: a, when: {gesture: nod, cue: smile}, do: agreed}]}"
    with create_local_hub("script:neutral 0.2, nod, happy 0.2, shake, nod") as hub:
        start(page, hub, behavior=behavior, types=["gesture", "action"])
        assert page.evaluate("done") == "ended"
    assert page.evaluate("seen.flatMap((message) => message.name ?? [])") == ["nod", "shake", "nod", "agreed"]
    assert "upset" in page.evaluate("hub.hello.vocabulary.cues")
