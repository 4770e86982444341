"""`useCamera()` and the package's entry, in Chromium."""

import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import hci
from recognizer import Recognizer
from tests.faces import get_clip_frame
from tests.hubs import create_local_hub
from tests.webcams import NO_WEBCAM, launch_chromium, make_webcam_flags, open_page

ROOT = Path(__file__).parents[3]
START = """async (options) => {
    window.hub = (await import("/package/index.js")).connect(options);
    window.seen = [];
    hub.onMessage("*", (message) => seen.push(message));
    window.last = (type) => seen.findLast((message) => message.type === type);
    window.done = hub.closed.catch((error) => [error.code, error.message]);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "hci/client", directory / "package")
    (directory / "index.html").write_text('<link rel="icon" href="data:,">')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        server.directory, server.url = directory, f"http://127.0.0.1:{server.server_port}/"
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def launch():
    with launch_chromium() as launch:
        yield launch


@pytest.fixture(scope="module")
def browser(launch, site):
    return launch(*make_webcam_flags("happy", site.directory))


@pytest.fixture(scope="module")
def hub():
    with create_local_hub("push") as hub:
        yield hub


@pytest.fixture
def open_client_page(browser, site, hub, request):
    pages = []

    def open_and_connect(permissions=("camera",), browser=browser, hub=hub, site=site.url, **options):
        pages.append(page := open_page(browser, permissions=permissions))
        page.goto(site)
        page.evaluate(
            START, {"url": hub.url, "token": hci.session_token(request.node.name, secret=hub.token)} | options
        )
        return page

    yield open_and_connect
    for page in pages:
        page.context.close()


def wait_for_camera_state(page, state):
    page.wait_for_function("(state) => camera.state === state && last('camera')?.state === state", arg=state)


def test_face_box_is_in_video_pixels_and_console_has_no_errors(open_client_page):
    page = open_client_page()
    page.evaluate("window.camera = hub.useCamera()")
    page.wait_for_function("last('reading')?.emotion === 'happy'")
    direct = next(item for item in Recognizer().process(get_clip_frame("happy"), 0) if item.type == "reading")
    assert page.evaluate("last('reading').box") == pytest.approx(direct.box, abs=15)
    assert page.evaluate(
        "const [track] = camera.stream.getTracks(); hub.close(); [camera.state, track.readyState]"
    ) == [
        "off",
        "ended",
    ]
    assert page.console_errors == []


def test_hidden_tab_sends_nothing_and_replugged_camera_restarts(open_client_page):
    """A headless tab is never hidden and a fake camera has no plug, so the browser's events are made here."""
    hide = """(value) => { Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange")); }"""
    page = open_client_page()
    page.evaluate("window.camera = hub.useCamera()")
    page.wait_for_function("last('reading')")
    page.evaluate(hide, True)
    wait_for_camera_state(page, "hidden")
    page.wait_for_function("last('status')?.health === 'stalled'")
    page.evaluate(hide, False)
    page.wait_for_function("last('reading').person > 1")
    page.evaluate("const [track] = camera.stream.getTracks(); track.stop(); track.dispatchEvent(new Event('ended'))")
    wait_for_camera_state(page, "unplugged")
    page.evaluate("seen.length = 0; navigator.mediaDevices.dispatchEvent(new Event('devicechange'))")
    wait_for_camera_state(page, "on")
    page.wait_for_function("last('reading')")


def test_denied_camera_starts_when_permission_is_granted(open_client_page):
    page = open_client_page(permissions=[])
    page.evaluate("window.camera = hub.useCamera()")
    wait_for_camera_state(page, "denied")
    page.context.grant_permissions(["camera"])
    page.wait_for_function("last('reading')")


def test_missing_camera_gives_no_camera_state(open_client_page, launch):
    page = open_client_page(browser=launch(NO_WEBCAM))
    page.evaluate("window.camera = hub.useCamera()")
    wait_for_camera_state(page, "no-camera")


def test_external_stream_is_read_and_not_stopped(open_client_page):
    page = open_client_page()
    page.evaluate("async () => { window.stream = await navigator.mediaDevices.getUserMedia({video: true}) }")
    page.evaluate("window.camera = hub.useCamera({stream})")
    page.wait_for_function("last('reading')")
    assert page.evaluate("camera.stop(), stream.active")


def test_non_push_hub_refuses_camera(open_client_page):
    with create_local_hub() as scripted:
        page = open_client_page(hub=scripted, token=scripted.token)
        page.evaluate("window.camera = hub.useCamera()")
        wait_for_camera_state(page, "refused")
        page.wait_for_function("last('status')")
        assert page.evaluate("[last('error'), camera.stream]") == [None, None]


def test_package_client_waits_for_hub(open_client_page):
    with create_local_hub("push") as hub:
        pass
    page = open_client_page(hub=hub, wait=True)
    page.evaluate("window.camera = hub.useCamera()")
    page.wait_for_function("last('disconnected')?.blocked === false")
    with create_local_hub("push", port=hub.port, token=hub.token):
        page.wait_for_function("last('reading')")


def test_public_page_blocked_by_browser_gets_blocked_error(open_client_page, launch, site):
    public = f"http://site.test:{site.server_port}"
    browser = launch(
        "--host-resolver-rules=MAP site.test 127.0.0.1",
        "--no-proxy-server",
        f"--ip-address-space-overrides=127.0.0.1:{site.server_port}=public",
        f"--unsafely-treat-insecure-origin-as-secure={public}",
    )
    if int(browser.version.split(".")[0]) < 147:
        pytest.skip("this Chromium asks no permission")
    code, message = open_client_page(browser=browser, site=public, permissions=[]).evaluate("done")
    assert code == "blocked" and "local network access" in message
    open_client_page(browser=browser, site=public, permissions=["local-network-access"]).wait_for_function(
        "hub.connected"
    )


def test_documented_page_fetches_token_and_reads_camera(open_client_page, site, hub):
    manual = (ROOT / "docs/sessions.md").read_text(encoding="utf-8")
    html = re.search(r"```html\n(.*?)```", manual, re.S)[1].replace("8765", str(hub.port))
    (site.directory / "app.html").write_text(html)
    (site.directory / "hci-token").write_text(hci.session_token("reader", secret=hub.token))
    page = open_client_page()
    page.goto(f"{site.url}app.html")
    page.wait_for_function("document.querySelector('output').textContent === 'happy'")
