"""A mosquitto subprocess on loopback, for the MQTT benchmark and the bridge's tests."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Self


def create_certificate(directory: Path, name: str) -> Path:
    """Make a self-signed certificate for 127.0.0.1, with its key beside it as NAME.key."""
    cert = directory / f"{name}.pem"
    arguments = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN={name}"
    files = ["-keyout", str(cert.with_suffix(".key")), "-out", str(cert)]
    command = ["openssl", *arguments.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files]
    subprocess.run(command, check=True, capture_output=True)
    return cert


class Mosquitto:
    """A broker that keeps its port, but no messages, across restarts. `settings` are lines of mosquitto.conf."""

    def __init__(self, directory: Path, *settings: str, tls: bool = False, users: dict[str, str] | None = None) -> None:
        program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        if not program:
            raise FileNotFoundError("this needs mosquitto: apt-get install mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as unused_listener:
            self.port: int = unused_listener.getsockname()[1]
        self.url = f"{'mqtts' if tls else 'mqtt'}://127.0.0.1:{self.port}"
        self.cert = create_certificate(directory, "broker") if tls else None
        lines = [f"user {getpass.getuser()}", "log_dest none", "set_tcp_nodelay true"]
        lines += [f"listener {self.port} 127.0.0.1", f"allow_anonymous {'false' if users else 'true'}", *settings]
        if self.cert:
            lines += [f"certfile {self.cert}", f"keyfile {self.cert.with_suffix('.key')}"]
        if users:
            passwords = directory / "passwords"
            passwords.touch(0o600)
            for name, password in users.items():
                subprocess.run(["mosquitto_passwd", "-b", passwords, name, password], check=True, capture_output=True)
            lines.append(f"password_file {passwords}")
        config = directory / "mosquitto.conf"
        config.write_text("\n".join(lines) + "\n", encoding="utf-8")
        self._command = [program, "-c", str(config)]

    def start(self) -> Self:
        """Start, and return once it is listening."""
        self.process = subprocess.Popen(self._command, stderr=subprocess.PIPE, text=True)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return self
            time.sleep(0.02)
        raise OSError(f"mosquitto did not start: {self.process.communicate()[1]}")

    def stop(self) -> None:
        """Kill the broker, simulating a crash."""
        self.process.kill()
        self.process.communicate()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
