"""Test helpers: `hci mqtt` as a subprocess, and a subscriber to every topic of a broker."""

import json
import queue
import subprocess
import sys
import tempfile

from paho.mqtt.client import Client, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

from tests.hubs import TIMEOUT_S, wait_until


class BridgeProcess:
    """Bridges `hub` to the broker at `url` as the device pier-1."""

    def __init__(self, hub, url, *options, env=None):
        self._stderr_file = tempfile.TemporaryFile("a+")  # noqa: SIM115
        command = [sys.executable, "-m", "hci", "mqtt", "--broker", url, "--device", "pier-1", *map(str, options)]
        self.process = subprocess.Popen(command, env=hub.environment | (env or {}), stderr=self._stderr_file)

    @property
    def stderr(self):
        self._stderr_file.seek(0)
        return self._stderr_file.read()

    def wait_for_error(self):
        """Wait for exit status 1, and return the single line on stderr."""
        assert self.process.wait(TIMEOUT_S) == 1
        (line,) = self.stderr.splitlines()
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.stderr


class MqttSubscriber:
    """Subscribed to everything by the time `with` is entered. `seen` holds each (topic, fields) read so far."""

    def __init__(self, broker, *credentials, cert=None):
        self.seen, self._inbox, self._port = [], queue.Queue(), broker.port
        self._client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._client.on_message = lambda _client, _data, message: self._inbox.put(message)
        if credentials:
            self._client.username_pw_set(*credentials)
        if broker.cert:
            self._client.tls_set(broker.cert, cert, cert and cert.with_suffix(".key"))

    def wait_for_payload(self, topic, **fields):
        """Return the next payload with these `fields` on a topic that matches."""
        while True:
            self.last_message = self._inbox.get(timeout=TIMEOUT_S)
            if not self.last_message.topic.endswith("/signal"):
                self.seen.append((self.last_message.topic, payload := json.loads(self.last_message.payload)))
                if topic_matches_sub(topic, self.last_message.topic) and fields.items() <= payload.items():
                    return payload

    def send(self, payload, topic="hci/pier-1/signal", retain=False):
        self._client.publish(topic, payload, 1, retain).wait_for_publish(TIMEOUT_S)

    def __enter__(self):
        granted = []
        self._client.on_subscribe = lambda *_: granted.append(True)
        self._client.connect("127.0.0.1", self._port)
        self._client.subscribe("#", 1)
        self._client.loop_start()
        wait_until(lambda: granted)
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
