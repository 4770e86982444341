"""End-to-end tests of the kiosk in Chromium, against a real hub."""

import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from behaviors import Behavior, Runner
from behaviors.testing import generate_script_messages, play
from benchmarks._mosquitto import Mosquitto
from examples.kiosk.__main__ import get_printable_token
from hci import auth
from recognizer.messages import PersonLeft
from tests.bridges import BridgeProcess, MqttSubscriber
from tests.faces import compose_frame
from tests.hubs import collect_messages, wait_for_message
from tests.kiosks import (
    ACCESSIBILITY_AUDIT,
    AGREE,
    DECLINE,
    KIOSK_COMMAND,
    KIOSK_DIRECTORY,
    READING_NOTICE,
    ROOT,
    SHORT_HOLD_EDITS,
    advance_clock,
    expect_new_visit,
    expect_screen,
    launch_browser,
    open_kiosk,
    tap_buttons,
)
from tests.media import serve_network_camera
from tests.people import create_portrait

OFFICE_OPTIONS = ("--behavior", KIOSK_DIRECTORY / "office.yaml")
ORDER_BUTTONS = ("Seal Rocks", "One child more", "Continue")
GET_BOUNDING_BOXES = "(elements) => elements.map((element) => JSON.stringify(element.getBoundingClientRect()))"


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    return launch_browser(playwright)


@pytest.fixture
def kiosk(browser, tmp_path):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(open_kiosk(browser, tmp_path, *arguments, **options))


def collect_action_names(operator):
    """Return the names of the actions emitted so far, using `forget` as a sentinel in the stream."""
    operator.control("forget")
    return [message.name for message in collect_messages(operator, "forget") if message.type == "action"]


def expect_order_summary(page):
    expect(page.locator("#payment")).to_be_visible()
    expect(page.locator("#payment")).to_contain_text(re.compile("Seal Rocks.*1 adult, 1 child", re.DOTALL))


# Consecutive visitors.


def expect_no_order(page):
    assert not any(page.locator("[data-field]").all_text_contents())
    expect(page.locator("#simple-view")).to_have_attribute("aria-pressed", "false")


@pytest.mark.parametrize("absent_seconds", [0.6, 1.5])
def test_closely_following_visitor_does_not_inherit_order_despite_touches(kiosk, absent_seconds):
    hub, page = kiosk(f"neutral 7, absent {absent_seconds}, happy 600", "--by-consent")
    with hub.connect() as operator:
        tap_buttons(page, AGREE, "Simple view", *ORDER_BUTTONS)
        expect_order_summary(page)
        wait_for_message(operator, "person.left")
        expect(page.locator("#payment")).to_be_hidden()
        page.touchscreen.tap(10, 10)
        wait_for_message(operator, "reading", person=2)
        page.touchscreen.tap(10, 10)
        expect_new_visit(page)
        assert wait_for_message(operator, "reading", person=2).scores is None
        wait_for_message(operator, "action", name="greet")  # the page accepts consent only from a greeted face
    tap_buttons(page, "Get my order back")
    expect_screen(page, "Which island was it?")
    expect_no_order(page)
    tap_buttons(page, "Seal Rocks", AGREE)
    expect_order_summary(page)
    expect(page.locator("#simple-view")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#camera-status")).to_have_text(READING_NOTICE)


def test_still_here_button_restores_nothing_and_allows_one_recovery_attempt(kiosk):
    _, page = kiosk("neutral 4, absent 600", "--by-consent")
    tap_buttons(page, AGREE, "Simple view", *ORDER_BUTTONS)
    expect(page.get_by_role("button", name="I’m still here")).to_be_focused()
    tap_buttons(page, "I’m still here")
    expect_screen(page, "Which island was it?")
    expect_no_order(page)
    tap_buttons(page, "Pine Cove", DECLINE)
    expect(page.locator("#help-text")).to_contain_text("new order")
    tap_buttons(page, "Back")
    expect(page.locator("#recover-order")).to_be_hidden()
    tap_buttons(page, "Seal Rocks", "Continue")
    expect(page.locator("#payment [data-field=passengers]")).to_have_text("1 adult")
    advance_clock(page, 61)
    expect_screen(page, "Are you still there?")
    advance_clock(page, 21)
    expect_screen(page, "The islands are")
    expect_no_order(page)


def test_turned_face_starts_new_visit_before_it_is_greeted(kiosk):
    _, page = kiosk("neutral 3, absent 1, neutral turned 600", "--by-consent")
    tap_buttons(page, AGREE, "Simple view")
    expect_new_visit(page)
    tap_buttons(page, AGREE)
    expect(page.locator("#help-text")).to_contain_text("cannot see you")


def test_ticket_of_undetected_visitor_is_hidden_from_new_face_and_recoverable(kiosk):
    _, page = kiosk("absent 4, neutral 600", "--by-consent")
    expect(page.locator("#camera-status")).to_contain_text("unless you agree")
    tap_buttons(page, "Buy a ticket", DECLINE, *ORDER_BUTTONS, "Pay")
    expect_new_visit(page)
    tap_buttons(page, "Get my order back", "Seal Rocks")
    expect(page.locator(".ticket")).to_be_visible()
    expect(page.locator(".ticket")).to_contain_text("1 adult, 1 child")


def test_consent_and_order_follow_visitor_when_other_person_is_in_view_first(kiosk):
    other_person, visitor = create_portrait(1, "happy"), create_portrait(2)
    heads = [(other_person, 10, 60, 0.6)]
    noise = np.random.default_rng(0).integers(0, 3, (2, 480, 640, 3), np.uint8)  # identical frames count as frozen
    frame_indices = itertools.cycle(range(2))
    with serve_network_camera(lambda _: cv2.add(compose_frame(*heads), noise[next(frame_indices)]), fps=10) as camera:
        hub, page = kiosk(camera.url, "--by-consent")
        with hub.connect() as operator:
            expect_screen(page, "Hello")
            heads.append((visitor, 400, 60, 0.6))
            wait_for_message(operator, "reading", person=2)
            tap_buttons(page, AGREE)
            expect(page.locator("#help-text")).to_contain_text("cannot tell which face is yours")
            assert wait_for_message(operator, "status").consent is None

            heads[1] = (visitor, 200, 60, 1.2)
            wait_for_message(operator, "reading", person=1, primary=False)
            wait_for_message(operator, "action", name="greet")
            expect_new_visit(page)
            visitor_id = wait_for_message(operator, "reading", primary=True).person
            tap_buttons(page, AGREE, *ORDER_BUTTONS)
            wait_for_message(operator, "status", consent=visitor_id)
            assert visitor_id != 1 and wait_for_message(operator, "reading", person=1).scores is None
            expect_order_summary(page)

            heads.pop()
            expect_new_visit(page)
        camera.disconnected.set()
        expect(page.locator("#camera-status")).to_contain_text("camera is not working")
        expect(page.get_by_role("button", name=AGREE)).to_be_hidden()


def test_start_again_resets_help_and_operator_forget_discards_order(kiosk):
    hub, page = kiosk("angry 600", "--by-consent", edits=SHORT_HOLD_EDITS)
    tap_buttons(page, AGREE, "No, thanks", "Start again", "Buy a ticket")
    expect_new_visit(page)
    tap_buttons(page, AGREE)
    expect(page.locator("#help-text")).to_contain_text("someone to come and help")
    tap_buttons(page, "Seal Rocks")
    with hub.connect() as operator:
        operator.control("forget")
        expect_new_visit(page)
    expect(page.locator("#recover-order")).to_be_hidden()


# The status bar and staff calls.


def test_stop_reading_cancels_pending_and_visible_help_that_came_from_face(kiosk):
    hub, page = kiosk("angry 600", "--by-consent", edits=[("for: 2.5", "for: 0.3"), ("for: 5", "for: 2")])
    with hub.connect() as operator:
        expect_screen(page, "Hello")
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))  # the simple view is deferred after a touch
        tap_buttons(page, AGREE)
        wait_for_message(operator, "action", name="simplify")
        tap_buttons(page, "Stop reading")
        expect(page.locator("#camera-status")).to_contain_text("Reading has stopped")
    advance_clock(page, 3)
    assert page.locator("#simple-view").get_attribute("aria-pressed") == "false"
    page.clock.resume()
    tap_buttons(page, "Expression help", AGREE)
    expect(page.locator(".simple-view #staff-offer")).to_be_visible()
    tap_buttons(page, "Stop reading")
    assert page.locator("#simple-view").get_attribute("aria-pressed") == "false"
    assert page.locator("#help").inner_text() == ""


def test_staff_call_outlives_visit_until_it_expires(kiosk):
    hub, page = kiosk("neutral 3, absent 600", "--by-consent", *OFFICE_OPTIONS)
    with hub.connect() as operator:
        tap_buttons(page, AGREE, "Call staff")
        wait_for_message(operator, "action", name="forget")
        expect_screen(page, "Are you still there?")
        expect(page.locator("#help-text")).to_have_text("Calling…")
        advance_clock(page, 9)
        expect_screen(page, "The islands are")
        operator.signal("staff_coming")
        expect(page.get_by_text("on their way")).to_be_visible()
    advance_clock(page, 121)
    expect(page.locator("#help-text")).to_be_empty()


def test_staff_are_not_offered_again_in_recovered_order(kiosk):
    hub, page = kiosk("angry 4, absent 0.5, angry 600", "--by-consent", edits=SHORT_HOLD_EDITS)
    tap_buttons(page, AGREE, "Seal Rocks", "No, thanks", "Get my order back", "Seal Rocks")
    with hub.connect() as operator:
        tap_buttons(page, AGREE)
        wait_for_message(operator, "action", name="offer_staff")
        wait_for_message(operator, "status")
    expect(page.locator("#simple-view")).to_have_attribute("aria-pressed", "true")
    assert page.locator("#staff-offer").is_hidden()


def test_consenting_upset_visitor_gets_help_and_staff_reply_over_mqtt(kiosk, tmp_path):
    hub, page = kiosk("angry 600", "--by-consent", *OFFICE_OPTIONS, edits=SHORT_HOLD_EDITS)
    with Mosquitto(tmp_path) as broker, MqttSubscriber(broker) as office, BridgeProcess(hub, broker.url):
        office.wait_for_payload("hci/pier-1/state", online=True)
        expect(page.get_by_text("Scripted visitor")).to_be_visible()
        tap_buttons(page, AGREE)
        expect(page.locator("#camera-status")).to_have_text(READING_NOTICE)
        expect(page.get_by_role("button", name="Simple view")).to_have_attribute("aria-pressed", "true")
        expect(page.get_by_role("status").filter(has_text="someone to come and help")).to_be_visible()
        expect(page.get_by_role("heading", name="Where to?")).to_be_focused()
        assert not re.search("angry|upset", page.content())
        tap_buttons(page, "Yes, please")
        office.wait_for_payload("hci/pier-1/action/call_staff")
        tap_buttons(page, "Call staff", "Call staff")
        expect(page.locator("#help-text")).to_have_text("Calling…")
        advance_clock(page, 15)
        expect(page.locator("#help-text")).to_contain_text("Nobody has answered")
        office.send("call_received")
        expect(page.locator("#help-text")).to_contain_text("Your call has gone to the ticket office")
        office.send("staff_coming")
        expect(page.locator("#help-text")).to_contain_text("on their way")
        for _ in range(2):
            office.wait_for_payload("hci/pier-1/action/say")
        assert [topic for topic, _ in office.seen].count("hci/pier-1/action/call_staff") == 1
    with hub.connect() as operator:
        assert operator.hello.consent == 1
        tap_buttons(page, "Gull Island", "Continue", "Pay")
        wait_for_message(operator, "status", consent=None)
        assert wait_for_message(operator, "reading").scores is None


def test_stop_hub_restart_pause_and_page_close_withdraw_consent_and_order_is_recoverable(kiosk):
    hub, page = kiosk("neutral 600", "--by-consent")
    tap_buttons(page, AGREE, *ORDER_BUTTONS, "Stop reading")
    expect(page.locator("#camera-status")).to_contain_text("Reading has stopped")
    tap_buttons(page, "Expression help", AGREE)
    expect(page.locator("#camera-status")).to_have_text(READING_NOTICE)
    hub.stop(kill=True)
    expect(page.locator("#camera-status")).to_contain_text("unavailable")
    tap_buttons(page, "Call staff")
    expect(page.locator("#help")).to_contain_text("cannot call anyone")
    hub.start()
    expect_new_visit(page)
    with hub.connect() as operator:
        assert wait_for_message(operator, "reading").scores is None
        for _ in range(2):  # a second, in which the page greets the face
            wait_for_message(operator, "status")
        tap_buttons(page, "Get my order back", "Seal Rocks", AGREE)
        expect_order_summary(page)
        expect(page.locator("#help-text")).to_be_empty()
        wait_for_message(operator, "status", consent=1)
        operator.control("pause")
        expect(page.locator("#camera-status")).to_contain_text("camera is paused")
        wait_for_message(operator, "action", name="forget")
        operator.control("resume")
        wait_for_message(operator, "action", name="greet")
        tap_buttons(page, "Get my order back", "Seal Rocks", AGREE)
        expect_order_summary(page)
        wait_for_message(operator, "status", consent=2)
        page.close()
        wait_for_message(operator, "status", consent=None)


def test_suspended_hub_is_displayed_and_receives_no_stale_call_on_resume(kiosk):
    hub, page = kiosk("neutral 600", "--by-consent")
    tap_buttons(page, AGREE)
    expect(page.locator("#camera-status")).to_have_text(READING_NOTICE)
    with hub.connect() as operator:
        hub.process.send_signal(signal.SIGSTOP)
        tap_buttons(page, "Gull Island", "Call staff")
        expect(page.locator("#camera-status")).to_contain_text("unavailable")
        expect(page.locator("#help-text")).to_contain_text("cannot call anyone")
        hub.process.send_signal(signal.SIGCONT)
        expect(page.locator("#help-text")).not_to_contain_text("cannot call anyone")
        tap_buttons(page, DECLINE)
        assert "call_staff" not in collect_action_names(operator)


# Ordering.


def test_second_tap_after_screen_change_is_ignored(kiosk):
    _, page = kiosk("neutral 600", "--by-consent")
    tap_buttons(page, DECLINE, "Gull Island")
    targets = [
        page.locator(selector).last.bounding_box() for selector in (".fare:first-child button", ".fare button", "label")
    ]
    targets.append(page.get_by_role("button", name="Continue").bounding_box())
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    for box in targets:
        tap_buttons(page, "Back", "Gull Island")
        advance_clock(page, 0.3)
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert page.get_by_role("button", name="Continue").inner_text() == "Continue · €8.10"
    advance_clock(page, 0.5)
    page.get_by_role("button", name="One child more").dblclick()
    tap_buttons(page, "Continue")
    expect(page.locator("#payment [data-field=passengers]")).to_have_text("1 adult, 2 children")


@pytest.mark.parametrize(
    ("script", "edits"), [("neutral 600", [("after: 25", "after: 3")]), ("angry 600", SHORT_HOLD_EDITS)]
)
def test_simple_view_waits_for_idle_input_and_causes_no_layout_shift(kiosk, script, edits):
    hub, page = kiosk(script, "--by-consent", edits=edits)
    tap_buttons(page, AGREE, "Gull Island")
    initial_boxes = page.locator("#passengers button").evaluate_all(GET_BOUNDING_BOXES)
    with hub.connect() as operator:
        start_t = operator.hello.t
        while wait_for_message(operator, "reading").t < start_t + 3.5:
            page.get_by_role("button", name="One adult more").tap(force=True)
            assert page.locator("#simple-view").get_attribute("aria-pressed") == "false"
    expect(page.locator("#simple-view")).to_have_attribute("aria-pressed", "true")
    assert page.locator("#passengers button").evaluate_all(GET_BOUNDING_BOXES) == initial_boxes


def test_ticket_has_selected_departure_unless_it_has_passed(kiosk):
    _, page = kiosk("neutral 600", "--by-consent", hub_running=False)
    for payment_time, departures in [("10:19", ["10:20"]), ("10:21", ["10:20", "10:40"])]:
        page.clock.set_system_time(datetime.fromisoformat("2026-06-01 10:16"))
        tap_buttons(page, "Buy a ticket", "Start")
        expect(page.get_by_role("button", name="Gull Island")).to_contain_text("next at 10:20")
        page.clock.set_system_time(datetime.fromisoformat(f"2026-06-01 {payment_time}"))
        tap_buttons(page, "Gull Island", "Continue")
        for departure in departures:
            expect(page.locator("#payment dl")).to_contain_text(departure)
            assert ("That boat has left" in page.locator("#payment").inner_text()) == (departure != "10:20")
            tap_buttons(page, "Pay")
        expect(page.locator(".stub strong")).to_have_text(departures[-1])
        tap_buttons(page, "Done")


def test_ticket_is_sold_in_hour_that_repeats_after_daylight_saving_time(kiosk):
    _, page = kiosk("neutral 600", "--by-consent", hub_running=False, timezone_id="Europe/Berlin")
    page.clock.set_system_time(datetime.fromisoformat("2026-10-25 02:16+01:00"))
    tap_buttons(page, "Buy a ticket", "Start", "Gull Island", "Continue", "Pay")
    expect(page.get_by_text("Boat at 02:20")).to_be_visible()


def test_declined_consent_allows_keyboard_purchase_without_emotion_readings(kiosk):
    hub, page = kiosk("angry 600", "--by-consent", edits=SHORT_HOLD_EDITS)
    with hub.connect() as operator:
        for heading, tab_count in [("Hello, and welcome", 1), ("Where to?", 3)]:
            expect(page.get_by_role("heading", name=heading)).to_be_focused()
            for key in ["Tab"] * tab_count + ["Enter"]:
                page.keyboard.press(key)
        # One way; the last adult cannot be removed; two children.
        for key in ["Tab", "ArrowRight", "Tab", "Enter", "Tab", "Tab", "Tab", "Enter", "Space"]:
            page.keyboard.press(key)
        assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
        for key in ["Tab"] * 8 + ["Enter", "Tab", "Tab", "Enter"]:
            page.keyboard.press(key)
        expect(page.locator(".ticket")).to_contain_text(
            re.compile(r"One way · €15.00\s+Seal Rocks\s+1 adult, 2 children")
        )
        messages = collect_messages(operator, "state.changed", state="finished")
    assert {message.unsure for message in messages if message.type == "reading"} == {"not_read"}
    assert {message.name for message in messages if message.type == "action"} <= {"greet"}


def test_without_hub_page_sells_tickets_times_out_and_connects_later(kiosk):
    hub, page = kiosk("angry 600", "--presence-only", edits=[("after: 25", "after: 0.5")], hub_running=False)
    tap_buttons(page, "Buy a ticket", "Start", "Salt Market")
    advance_clock(page, 0.5)
    page.get_by_role("button", name="Continue").dblclick()
    expect_screen(page, "Is this right?")
    advance_clock(page, 61)
    tap_buttons(page, "I’m still here")
    advance_clock(page, 30)
    tap_buttons(page, "Pay €5.40", "Done")
    hub.start()
    expect(page.locator("#camera-status")).to_contain_text("never reads expressions")
    expect_screen(page, "Hello")
    expect(page.get_by_role("button", name="expression")).to_have_count(0)
    tap_buttons(page, "Start", "No, thanks")  # inactivity triggered the offer
    expect(page.locator("#help-text")).to_be_empty()


# Configuration, accessibility and the behavior.


def test_hub_without_consent_mode_shows_out_of_service_until_reconfigured(kiosk):
    hub, page = kiosk("angry 600")
    expect_screen(page, "Out of service")
    expect(page.locator("#error-message")).to_contain_text("--by-consent")
    expect(page.get_by_role("button")).to_have_count(0)
    page.set_viewport_size({"width": 800, "height": 480})
    assert page.evaluate(ACCESSIBILITY_AUDIT) == []
    hub.restart("script:neutral 600", "--by-consent")
    tap_buttons(page, AGREE)
    hub.restart("script:neutral 600")
    expect_screen(page, "Out of service")


def test_token_is_removed_from_url_and_persists_across_reload(kiosk):
    hub, page = kiosk("neutral 600", "--by-consent")
    expect_screen(page, "Hello")
    url_without_token = page.url
    assert re.fullmatch(r"http://127.0.0.1:\d+/", url_without_token) and hub.app_token not in page.content()
    page.reload()
    expect_screen(page, "Hello")
    page.goto(f"{url_without_token}#token=wrong")
    expect(page.locator("#error-message")).to_contain_text("wrong or missing token. Open it with #token=")
    assert page.url == url_without_token
    new_tab = page.context.new_page()
    new_tab.goto(url_without_token)
    expect(new_tab.locator("#error-message")).to_contain_text("needs a token")


def test_markup_in_action_data_is_escaped(kiosk):
    markup = "<img src=x onerror=alert(1)><b>&amp;</b></p><script>alert(2)</script>"
    _, page = kiosk("angry 600", "--by-consent", edits=[*SHORT_HOLD_EDITS, ("Would you like", markup)])
    tap_buttons(page, AGREE)
    expect(page.locator("#help-text")).to_contain_text(markup)
    expect(page.locator("#help-text *")).to_have_count(0)


@pytest.mark.parametrize("fonts", ["DejaVuS*", "DejaVuSansMono*", "*"])
def test_all_screens_pass_accessibility_audit_at_each_viewport_size(playwright, tmp_path, fonts):
    """`fonts` selects the wide DejaVu fonts of a minimal system, monospace only, or all installed fonts."""
    (tmp_path / "fonts").mkdir()
    for file in subprocess.check_output(["fc-list", "--format", "%{file}\n"], text=True).splitlines():
        if (link := tmp_path / "fonts" / Path(file).name).match(fonts) and not link.exists():
            link.symlink_to(file)
    assert any((tmp_path / "fonts").iterdir()), "these tests need the DejaVu fonts"
    (tmp_path / "fonts.conf").write_text(
        f"<fontconfig><dir>{tmp_path}/fonts</dir><cachedir>{tmp_path}</cachedir></fontconfig>"
    )
    with (
        launch_browser(playwright, os.environ | {"FONTCONFIG_FILE": str(tmp_path / "fonts.conf")}) as browser,
        open_kiosk(browser, tmp_path, "angry 600", "--by-consent", edits=SHORT_HOLD_EDITS) as (hub, page),
    ):

        def tap_and_audit(*button_names):
            tap_buttons(page, *button_names)
            for width, height in [(320, 640), (1920, 1080), (1080, 1920), (1024, 768), (800, 480)]:
                page.set_viewport_size({"width": width, "height": height})
                assert page.evaluate(ACCESSIBILITY_AUDIT) == [], (button_names, width)

        expect_screen(page, "Hello")
        tap_and_audit()
        tap_and_audit(AGREE)
        advance_clock(page, 2)
        expect(page.locator(".simple-view #staff-offer")).to_be_visible()
        tap_and_audit()
        tap_and_audit(
            "Old Lighthouse", "Simple view", *(f"One {fare} more" for fare in ("child", "senior", "bicycle", "dog"))
        )
        tap_and_audit("Simple view", "Stop reading", "Call staff")
        advance_clock(page, 15)
        page.clock.set_system_time(page.evaluate("Date.now() / 1000 + 7200"))
        tap_and_audit("Continue", "Pay")  # the boat has left
        hub.stop(kill=True)
        expect(page.locator("#camera-status")).to_contain_text("unavailable")
        tap_and_audit("Pay", "Call staff")
        advance_clock(page, 61)
        expect_screen(page, "Are you still there?")
        tap_and_audit()
        tap_and_audit("Start again")


@pytest.mark.parametrize(
    ("script", "expected_actions"),
    [
        ("neutral turned 3, absent 5", []),
        ("angry 30, absent 3", ["greet", "forget"]),
        ("neutral 1, signal progress, neutral 5, angry 1, neutral 5, signal paid, sad 60", ["greet"]),
        ("unsure 1, signal progress, unsure 20, signal progress, unsure 20", ["greet"]),
        ("unsure 1, signal progress, unsure 51", ["greet", "simplify", "offer_staff"]),
        (
            "sad 1, signal progress, sad 9, signal no_thanks, signal progress, sad 60",
            ["greet", "simplify", "offer_staff"],
        ),
        ("neutral 1, signal progress, neutral upset=0.8 3", ["greet", "simplify"]),
        ("neutral 1, signal progress, angry upset=0.2 9", ["greet"]),
        (
            "sad 1, signal progress, sad 9, signal start_again, signal progress, sad 3",
            ["greet", "simplify", "offer_staff", "simplify"],
        ),
        ("neutral 1, signal progress, sad 2, absent 0.1, sad 2", ["greet", "forget", "greet"]),
    ],
)
def test_behavior_emits_expected_actions_for_script(script, expected_actions):
    assert play(KIOSK_DIRECTORY / "kiosk.yaml", script).actions == expected_actions


def test_upset_bystander_triggers_no_actions():
    runner, decisions = Runner(Behavior.load(KIOSK_DIRECTORY / "kiosk.yaml")), []
    for message in generate_script_messages(runner.behavior, "neutral 1, signal progress, neutral 20"):
        decisions += runner.update(message)
        if message.type == "reading" and message.t < 12:
            decisions += runner.update(message.model_copy(update={"person": 2, "primary": False, "cues": {"upset": 1}}))
        elif message.type == "reading" and message.t == 12:
            decisions += runner.update(PersonLeft(t=12, person=2))
    assert [decision.name for decision in decisions if decision.type == "action"] == ["greet"]


def test_documented_replay_command_prints_expected_actions():
    line = re.search(r"^hci replay .*", (ROOT / "docs" / "kiosk.md").read_text(encoding="utf-8"), re.MULTILINE)[0]
    output = subprocess.check_output([sys.executable, "-m", *shlex.split(line)], cwd=ROOT, text=True)
    assert re.findall(r'"name": ?"(\w+)"', output) == ["greet", "simplify", "offer_staff", "forget"]
    assert '"reason":"upset for 2.5 s"' in output


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--port", "99999"], "pick another --port"),
        (["--behavior", "none.yaml"], "none.yaml"),
        (["--hub", "not a url"], "not a hub's address"),
    ],
)
def test_invalid_option_exits_with_one_line_error(options, expected_error):
    result = subprocess.run([*KIOSK_COMMAND, *options], cwd=ROOT, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and expected_error in line


@pytest.mark.parametrize("token_role", ["operator", "app"])
def test_printed_token_on_tty_is_app_token_not_operator_token(monkeypatch, token_role):
    operator_token = auth.generate_token()
    monkeypatch.setenv(
        "HCI_TOKEN", operator_token if token_role == "operator" else auth.derive_app_token(operator_token)
    )
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert get_printable_token() == auth.derive_app_token(operator_token)
