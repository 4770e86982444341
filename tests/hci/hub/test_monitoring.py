"""Metrics, as Debian's Prometheus scrapes them on loopback, and the log."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import hci
from hci.hub.log import HubLog
from hci.hub.refusals import REFUSALS
from tests.faces import get_clip_frame
from tests.hubs import connect_to_session, create_local_hub, send_http_request, wait_for_message, wait_until

MANUAL = (Path(__file__).parents[3] / "docs/operations.md").read_text(encoding="utf-8")


def test_metrics_and_log_count_refusals_and_hold_no_name_token_or_expression(create_push_hub, caplog):
    with create_push_hub(max_sessions=1) as hub, connect_to_session(hub, "ann-lee") as ann:
        ann.send_frame(get_clip_frame("happy"))
        wait_for_message(ann, "reading", emotion="happy")
        token = hci.session_token("bo-diddley", secret=hub.token)
        assert {send_http_request(hub, f"/ws?check&token={token}")[0] for _ in range(100)} == {503}
        send_http_request(hub, "/context?token=stolen")
        text = send_http_request(hub, "/metrics", Authorization=f"Bearer {hub.token}")[2]
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert (values["hci_refusals_total", "max_sessions"], values["hci_refusals_total", "token"]) == (100, 1)
    names = "sessions", "connections", "frames_read_total", "frame_latency_seconds_count", "ready"
    assert [values[f"hci_{name}",] for name in names] == [1, 1, 1, 1, 0]
    assert {re.search(r"\((\w+)\)", line)[1] for line in caplog.messages} == {"max_sessions", "token"}
    assert len(caplog.messages) < 10
    assert not re.search(f"ann-lee|diddley|happy|stolen|{token}|{hub.token}", text + caplog.text)


async def test_suppressed_lines_are_counted_when_the_interval_ends(monkeypatch, caplog):
    monkeypatch.setattr("hci.hub.log.LOG_INTERVAL_S", 0)
    log = HubLog()
    for number in range(100):
        log.write("key", f"line {number}")
    await asyncio.sleep(0.01)
    assert caplog.messages == ["line 0", "line 99 (99 such in the last 0 s)"]


def test_manual_lists_every_refusal_reason():
    assert [reason for reason in REFUSALS if f"`{reason}`" not in MANUAL] == []


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs prometheus")
def test_prometheus_scrapes_hub_with_documented_configuration(tmp_path):
    def query_session_count():
        assert prometheus.poll() is None, prometheus.stderr.read()
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/api/v1/query?query=hci_sessions") as response:
            return [series["value"][1] for series in json.load(response)["data"]["result"]]

    with socket.create_server(("127.0.0.1", 0)) as reserved:
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
    with create_local_hub("push") as hub, connect_to_session(hub, "ann"):
        (tmp_path / "token").write_text(hub.token + "\n")
        configuration = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1].replace("8765", str(hub.port))
        configuration = configuration.replace("/etc/prometheus/hci-token", "token")
        (tmp_path / "prometheus.yml").write_text("global: {scrape_interval: 1s}\n" + configuration)
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
        with subprocess.Popen(
            [*command, f"--web.listen-address={address}"], cwd=tmp_path, stderr=subprocess.PIPE
        ) as prometheus:
            try:
                assert wait_until(query_session_count) == ["1"]
            finally:
                prometheus.kill()
