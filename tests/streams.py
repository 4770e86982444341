"""Real RTSP, RTMP and HTTPS servers on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.hubs import wait_until

RTMP_MODULE = Path("/usr/lib/nginx/modules/ngx_rtmp_module.so")


@contextmanager
def start_process(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def create_certificate(directory, name="IP:127.0.0.1"):
    """Return the files of a new self-signed certificate, and of its key."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    arguments = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=camera -keyout key -out pem"
    )
    command = ["openssl", *arguments.split(), *(["-addext", f"subjectAltName={name}"] if name else [])]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / "pem", directory / "key"


@contextmanager
def serve_rtsp(video, *tls):
    """Yield the address of `rtsp_server.py`'s stream."""
    if not any(Path("/usr/lib").glob("*/girepository-1.0/GstRtspServer-1.0.typelib")):
        pytest.skip("needs GStreamer's RTSP server")
    script = Path(__file__).with_name("rtsp_server.py")
    with start_process("/usr/bin/python3", "-I", script, video, *tls, stdout=subprocess.PIPE) as server:
        yield f"rtsp{'s' if tls else ''}://me:secret@127.0.0.1:{int(server.stdout.readline())}/live"


@contextmanager
def run_nginx(directory, section):
    """Run nginx with one section, in which `PORT` stands for the port that this yields."""
    if not RTMP_MODULE.exists():
        pytest.skip("needs nginx and its RTMP module")
    port = find_free_port()
    preamble = f"load_module {RTMP_MODULE}; daemon off; master_process off; pid {directory}/pid; events {{}} "
    (directory / "nginx.conf").write_text(preamble + section.replace("PORT", f"127.0.0.1:{port}"))

    def is_listening():
        assert server.poll() is None
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with start_process("nginx", "-e", directory / "error.log", "-c", directory / "nginx.conf") as server:
        wait_until(is_listening)
        yield port


@contextmanager
def serve_https(directory, pem, key):
    """Yield the address at which the files of `directory` are served. `/busy` and `/private` fail.

    `/live` is `live.m3u8`, `/moved.m3u8` redirects to `vod/a.m3u8`, and `/protected/` needs `me:secret`.
    """
    temporary = "".join(
        f"{kind}_temp_path {directory};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    site = f"listen PORT ssl; ssl_certificate {pem}; ssl_certificate_key {key}; root {directory};"
    site += "location = /live { try_files /live.m3u8 =404; default_type application/vnd.apple.mpegurl; }"
    site += "location = /moved.m3u8 { return 302 /vod/a.m3u8; }"
    site += f"location /protected/ {{ alias {directory}/; auth_basic on; auth_basic_user_file {directory}/users; }}"
    (directory / "users").write_text("me:{PLAIN}secret\n")
    site += "location /busy { return 503; } location /private { return 403; }"
    with run_nginx(directory, f"http {{ access_log off; {temporary} server {{ {site} }} }}") as port:
        yield f"https://127.0.0.1:{port}"


@contextmanager
def serve_rtmp(directory, video):
    """Yield the address of a stream that FFmpeg has begun to publish, in a loop, to nginx."""
    with run_nginx(directory, "rtmp { access_log off; server { listen PORT; application live { live on; } } }") as port:
        url = f"rtmp://127.0.0.1:{port}/live/camera"
        arguments = ["-re", "-stream_loop", -1, "-i", video, "-c", "copy", "-f", "flv", url]
        with start_process("ffmpeg", "-v", "quiet", "-progress", "-", *arguments, stdout=subprocess.PIPE) as publisher:
            assert publisher.stdout.readline()
            yield url
