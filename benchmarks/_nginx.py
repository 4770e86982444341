"""Runs nginx on loopback with the shipped configuration, for the tests and the benchmarks."""

import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

CONFIGURATION = Path(__file__).parents[1] / "deploy" / "nginx.conf"


@contextmanager
def run_nginx(directory: Path, hub_ports: Sequence[int]) -> Iterator[int]:
    """Yield nginx's TLS port. Only the file's ports and paths are changed. The certificate is `directory`/hub.pem."""
    arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hub"
    arguments += " -addext subjectAltName=IP:127.0.0.1 -keyout hub.key -out hub.pem"
    subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port: int = reserved.getsockname()[1]
    text = CONFIGURATION.read_text(encoding="utf-8")
    replacements = dict.fromkeys(["/etc/ssl/certs", "/etc/ssl/private", "/var/log/nginx"], str(directory))
    replacements |= {":8771 ": f":{hub_ports[0]} ", ":8772 ": f":{hub_ports[1]} "}
    for old, new in (replacements | {"listen 443": f"listen 127.0.0.1:{port}"}).items():
        assert old in text, f"{CONFIGURATION} no longer has {old!r}"
        text = text.replace(old, new)
    temporary_paths = (
        f"{kind}_temp_path {directory};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/pid; events {{ worker_connections 4096; }}"
        f" http {{ access_log off; {''.join(temporary_paths)} {text} }}",
        encoding="utf-8",
    )
    with subprocess.Popen(["nginx", "-e", directory / "error.log", "-c", directory / "nginx.conf"]) as nginx:
        try:
            while not _is_listening(port):
                assert nginx.poll() is None, "nginx did not start"
                time.sleep(0.02)
            yield port
        finally:
            nginx.terminate()


def _is_listening(port: int) -> bool:
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
