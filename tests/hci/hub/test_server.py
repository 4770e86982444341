import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import hci
from behaviors import Behavior
from recognizer.errors import InputError
from tests.hubs import HINTS, HubProcess, connect_to_hub, create_local_hub, wait_for_message


def run_serve_command(*options):
    return subprocess.run([sys.executable, "-m", "hci", "serve", *options], capture_output=True, text=True)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_stops_hub_cleanly(signal_number):
    with HubProcess() as hub, hub.connect() as client:
        wait_for_message(client, "reading")
        hub.process.send_signal(signal_number)
        assert wait_for_message(client, "disconnected").code == 1001
        assert (hub.process.wait(30), hub.stderr, hub.process.stdout.read()) == (0, "", "")


def test_port_in_use_exits_with_one_line_and_first_hub_keeps_serving():
    with create_local_hub() as first:
        second = run_serve_command("--source", "script:sad 1", "--port", str(first.port))
        assert wait_for_message(connect_to_hub(first), "reading").emotion == "neutral"
    assert (second.returncode, second.stderr.count("\n")) == (1, 1)
    assert f"port {first.port} is in use" in second.stderr


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"source": "script:sda 1"}, "did you mean 'sad'"),
        ({"behaviors": [Behavior.parse(HINTS)] * 2}, "two behaviours are named 'hints'"),
        ({"token": ""}, "the token must be"),
        ({"tls_cert": __file__}, "not a PEM certificate"),
        ({"tls_key": __file__}, "needs --tls-cert"),
    ],
)
def test_invalid_option_raises_before_serving(options, text):
    with pytest.raises(InputError, match=text):
        create_local_hub(**options)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_hub_serves_only_clients_that_trust_its_certificate(tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    text = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hub"
    text += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *text.split(), "-keyout", key, "-out", cert], check=True, capture_output=True)
    with create_local_hub("script:happy 0.2", tls_cert=cert, tls_key=key) as hub:
        with pytest.raises(hci.HubError, match="not trusted"):
            connect_to_hub(hub).receive(30)
        with pytest.raises(hci.NoHub, match="ws or wss"):
            hci.connect(hub.url.replace("wss", "ws"), hub.token).receive(30)
        assert [message.type for message in connect_to_hub(hub, ca_file=cert)].count("reading") == 6


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_documented_certificate_serves_a_hub(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/deployment.md").read_text(encoding="utf-8")
    example = re.search(r"```sh\n(.*?)```", manual, re.S)[1].replace("DNS:hub.example.org", "IP:127.0.0.1")
    openssl_command, serve_command = example.replace("0.0.0.0", "127.0.0.1").splitlines()
    subprocess.run(openssl_command.split(), cwd=tmp_path, check=True, capture_output=True)
    options = [tmp_path / option if option.startswith("hub.") else option for option in serve_command.split()[2:]]
    with HubProcess("script:sad 600", *options) as hub, hub.connect(ca_file=tmp_path / "hub.pem") as client:
        assert hub.url.startswith("wss://") and wait_for_message(client, "reading").emotion == "sad"


async def test_cancelled_serve_task_frees_port():
    hub = create_local_hub()
    task = asyncio.create_task(hub.serve())
    async with connect_to_hub(hub, types=["reading"]) as client:
        assert [(await anext(client)).type for _ in range(2)] == ["hello", "reading"]
        task.cancel()
        await asyncio.wait([task])
        async with create_local_hub(port=hub.port, token=hub.token):
            first = client.hello.run
            async for message in client:
                if message.type == "hello":
                    break
            assert message.run != first
