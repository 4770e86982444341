"""Test helpers that run the kiosk page in Chromium against a real hub, and simulate a visitor's input."""

import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.hubs import TIMEOUT_S, HubProcess

ROOT = Path(__file__).parents[1]
KIOSK_DIRECTORY = ROOT / "examples" / "kiosk"
KIOSK_COMMAND = [sys.executable, "-m", "examples.kiosk"]
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
]
AGREE, DECLINE = "Yes, read my expression", "No, just tickets"
READING_NOTICE = "Your expression is being read."
SHORT_HOLD_EDITS = [("for: 2.5", "for: 0.3"), ("for: 5", "for: 0.3")]
ACCESSIBILITY_AUDIT = """() => {
  const getLuminance = (color) => color.match(/[\\d.]+/g).slice(0, 3).map((channel) => channel / 255)
    .map((channel) => (channel <= 0.04045 ? channel / 12.92 : ((channel + 0.055) / 1.055) ** 2.4))
    .reduce((sum, channel, index) => sum + channel * [0.2126, 0.7152, 0.0722][index], 0.05);
  const getBackground = (element) => {
    const color = getComputedStyle(element).backgroundColor;
    return color.endsWith(", 0)") ? getBackground(element.parentElement) : color;
  };
  const isInside = (inner, outer, tolerance = 1) =>
    ["left", "top"].every((side) => inner[side] > outer[side] - tolerance)
    && ["right", "bottom"].every((side) => inner[side] < outer[side] + tolerance);
  const violations = [], { scrollWidth, scrollHeight } = document.documentElement;
  if (scrollWidth > innerWidth || (innerWidth > 400 && scrollHeight > innerHeight))
    violations.push("page scrolls");
  if (document.getAnimations().length) violations.push("animation is running");
  const controls = [];
  for (const element of document.querySelectorAll("body *")) {
    const text = element.textContent.trim(), box = element.getBoundingClientRect();
    if (!element.checkVisibility({ visibilityProperty: true }) || !text) continue;
    const ratio = getLuminance(getComputedStyle(element).color) / getLuminance(getBackground(element));
    if (Math.max(ratio, 1 / ratio) < 4.5) violations.push(`low contrast: ${text}`);
    const container = element.parentElement.closest("button, label, .fare, .card, main, footer, #help")
      ?? document.body;
    if (!isInside(box, container.getBoundingClientRect(), 3) || element.scrollWidth > element.clientWidth + 1
      || (element.matches("button, #help-text") && element.scrollHeight > element.clientHeight + 1))
      violations.push(`overflows: ${text.slice(0, 40)}`);
    if (!element.matches("button, label")) continue;
    if (Math.min(box.width, box.height) < 43.9) violations.push(`too small: ${text}`);
    if (controls.some((other) => Math.min(box.right, other.right) > Math.max(box.left, other.left) + 1
      && Math.min(box.bottom, other.bottom) > Math.max(box.top, other.top) + 1)) violations.push(`overlaps: ${text}`);
    controls.push(box);
  }
  if (!document.querySelector("#camera-status").checkVisibility()) violations.push("camera status is hidden");
  return violations;
}"""


def launch_browser(playwright, env=None):
    executable = shutil.which("chromium")
    assert executable, "these tests need chromium on the PATH"
    expect.set_options(timeout=TIMEOUT_S * 1000)
    return playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS, env=env)


@contextmanager
def open_kiosk(browser, directory, source, *options, edits=(), hub_running=True, **context_options):
    """Yield (hub, page). `source` is a script or a camera URL; `edits` are (old, new) replacements in kiosk.yaml."""
    with ExitStack() as stack:
        hub = stack.enter_context(HubProcess(source if "://" in source else f"script:{source}", "--wait", *options))
        if not hub_running:
            hub.stop(kill=True)
        text = (KIOSK_DIRECTORY / "kiosk.yaml").read_text(encoding="utf-8")
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        (directory / "kiosk.yaml").write_text(text, encoding="utf-8")
        command = [*KIOSK_COMMAND, "--port", "0", "--behavior", directory / "kiosk.yaml"]
        server = subprocess.Popen(command, cwd=ROOT, env=hub.environment, stdout=subprocess.PIPE, text=True)
        stack.enter_context(server)
        stack.callback(server.kill)
        context = browser.new_context(reduced_motion="reduce", has_touch=True, **context_options)
        page = stack.enter_context(context).new_page()
        page.set_default_timeout(TIMEOUT_S * 1000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.clock.install()
        url = server.stdout.readline().partition(" at ")[2].strip()
        assert url.endswith("/#token=$(hci token)")
        page.goto(url.replace("$(hci token)", hub.app_token))
        yield hub, page
        assert not errors


def advance_clock(page, seconds):
    """Advance the page's fake clock by `seconds`. The hub's clock is unaffected."""
    page.clock.fast_forward(round(seconds * 1000))


def tap_buttons(page, *names):
    """Tap each named button, advancing the page's clock by 0.5 s before each tap."""
    for name in names:
        advance_clock(page, 0.5)
        page.get_by_role("button", name=name).first.tap()


def expect_screen(page, heading):
    expect(page.get_by_role("heading")).to_contain_text([heading])


def expect_new_visit(page):
    expect_screen(page, "Hello, and welcome")
    expect(page.get_by_role("button", name=AGREE)).to_be_visible()
    expect(page.locator("#camera-status")).to_contain_text("A camera notices")
    assert page.locator("#help-text").text_content() == ""
    assert page.locator("#simple-view").get_attribute("aria-pressed") == "false"
    assert not any(page.locator("[data-field]").all_text_contents())
