"""What one kiosk sends through `hci mqtt`, and what a fleet of them costs one mosquitto, all over TLS on loopback.

This one process plays the fleet: it replays 10,000 kiosks' worth of messages over 1,000 real connections, or over as
many as its argument says (`python -m benchmarks.mqtt 10000` takes minutes). It needs Linux.
"""

import asyncio
import os
import resource
import select
import ssl
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiomqtt
import psutil
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import hci
from behaviors import Behavior
from benchmarks._mosquitto import Mosquitto
from hci.auth import generate_token
from recognizer.settings import Settings

KIOSK = Path(__file__).parents[1] / "examples" / "kiosk"
DEVICE = "kiosk-00001"
FLEET_SIZE = 10_000
VISIT_INTERVAL_S = 60
VISIT_SCRIPT = "script:neutral 2, absent 2.5, angry 9.5, absent 60"
"""One visitor who has no trouble, and one who ends up calling staff."""


class ByteCountingRelay:
    """A relay in front of the broker that counts bytes, TLS and acknowledgements included."""

    def __init__(self, broker: Mosquitto) -> None:
        self._broker, self._bytes = broker, [0, 0]

    async def relay_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        broker_reader, broker_writer = await asyncio.open_connection("127.0.0.1", self._broker.port)
        await asyncio.gather(self._copy_stream(reader, broker_writer, 0), self._copy_stream(broker_reader, writer, 1))

    def pop_byte_counts(self) -> str:
        """Return the formatted byte counts since the last call, and reset them."""
        (up, down), self._bytes = self._bytes, [0, 0]
        return f"{up:,} B up, {down:,} B down"

    async def _copy_stream(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, direction: int) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                self._bytes[direction] += len(data)
                writer.write(data)
        writer.close()


@contextmanager
def run_bridge(hub: hci.Hub, port: int, broker: Mosquitto, *options: str) -> Iterator[psutil.Process]:
    command = [sys.executable, "-m", "hci", "mqtt", "--broker", f"mqtts://127.0.0.1:{port}", "--device", DEVICE]
    command += ["--ca-file", str(broker.cert), "--hub", hub.url, *options]
    process = subprocess.Popen(command, env=os.environ | {"HCI_TOKEN": hub.token}, stderr=subprocess.DEVNULL)
    try:
        yield psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


def get_cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def create_subscriber(broker: Mosquitto) -> aiomqtt.Client:
    return aiomqtt.Client("127.0.0.1", broker.port, tls_context=ssl.create_default_context(cafile=broker.cert))


async def drain_messages(client: aiomqtt.Client, delay_s: float = 0.3) -> list[aiomqtt.Message]:
    await asyncio.sleep(delay_s)
    return [await anext(client.messages) for _ in range(len(client.messages))]


async def simulate_visit(page: hci.Client) -> None:
    """Send what the kiosk's page sends as one visitor buys a ticket."""
    steps = ["progress", "progress", "progress"]
    async for message in page:
        if message.type == "action" and message.name == "greet":
            page.consent()
            for name in [*steps, "paid"] if message.t < 2 else steps:
                page.signal(name)
        elif message.type == "action" and message.name == "offer_staff":
            page.signal("call_staff")
            page.signal("paid")
        elif message.type == "action" and message.name == "forget":
            return


async def measure_kiosk(broker: Mosquitto) -> list[aiomqtt.Message]:
    """Print one kiosk's traffic, and return the messages of the visit that calls staff."""
    counter, behaviors = ByteCountingRelay(broker), [Behavior.load(KIOSK / "office.yaml")]
    settings = Settings(mode="by-consent")
    hub = hci.Hub(VISIT_SCRIPT, behaviors=behaviors, settings=settings, port=0, token=generate_token(), wait=True)
    async with (
        hub,
        create_subscriber(broker) as client,
        await asyncio.start_server(counter.relay_connection, "127.0.0.1", 0) as relay,
    ):
        await client.subscribe("hci/#")
        port = relay.sockets[0].getsockname()[1]
        # The script starts with the first client, so the page must connect right after the bridge.
        with run_bridge(hub, port, broker) as process:
            await anext(client.messages)
            async with hci.connect(hub.url, hub.token, KIOSK / "kiosk.yaml", ["action"]) as page:
                await drain_messages(client, 0.1)
                print(f"connecting: {counter.pop_byte_counts()}")
                started_at, start_cpu_s = time.monotonic(), get_cpu_seconds(process)
                for name in ("an easy visit", "a visit that ends with staff"):
                    await simulate_visit(page)
                    sent = await drain_messages(client)
                    sizes = [len(message.payload) for message in sent]
                    print(
                        f"{name}: {len(sent)} messages of {min(sizes)} to {max(sizes)} B; {counter.pop_byte_counts()}"
                    )
            cpu_fraction, memory = (
                (get_cpu_seconds(process) - start_cpu_s) / (time.monotonic() - started_at),
                process.memory_info().rss / 1e6,
            )
            print(f"the bridge: {cpu_fraction:.1%} of a core (target: under 1%), {memory:.0f} MB")

            round_trips_ms = []
            for _ in range(100):
                await drain_messages(client, 0.015)
                started_at = time.perf_counter()
                await client.publish(f"hci/{DEVICE}/signal", "staff_coming")
                while not (await anext(client.messages)).topic.matches("hci/+/action/say"):
                    pass
                round_trips_ms.append(1000 * (time.perf_counter() - started_at))
            print(f"signal in to action out: median {statistics.median(round_trips_ms):.1f} ms (target: under 10 ms)")
        await drain_messages(client)

        async with hci.Hub("script:neutral 60", port=0, token=generate_token()) as hub:
            with run_bridge(hub, port, broker, "--include", "readings"):
                while not (reading := await anext(client.messages)).topic.matches("hci/+/reading"):
                    pass
                await drain_messages(client, 1)
                counter.pop_byte_counts()
                count = len(await drain_messages(client, 1))
                print(
                    f"--include readings, one second: "
                    f"{count} messages of {len(reading.payload)} B; {counter.pop_byte_counts()}"
                )
        await drain_messages(client)
    return sent


def connect_fleet(broker: Mosquitto, size: int) -> list[Client]:
    """Connect each device as a bridge does: with a will, two subscriptions and a retained state."""
    context, fleet = ssl.create_default_context(cafile=broker.cert), []
    for number in range(size):
        root = f"hci/kiosk-{number:05}"
        device = Client(CallbackAPIVersion.VERSION2, root.replace("/", ":"))
        device.tls_set_context(context)
        device.will_set(f"{root}/state", '{"version":1,"online":false}', 1, True)
        device.connect("127.0.0.1", broker.port, keepalive=300)
        device.subscribe([(f"{root}/signal", 1), ("hci/all/signal", 1)])
        publish_and_wait(device, f"{root}/state", bytes(150), retain=True)
        fleet.append(device)
    return fleet


def publish_and_wait(device: Client, topic: str, payload: bytes, retain: bool) -> None:
    """Publish, and wait for the PUBACK. The library's select loop cannot watch this many sockets."""
    receipt, poller = device.publish(topic, payload, 1, retain), select.poll()
    connection = device.socket()
    assert connection
    poller.register(connection, select.POLLIN)
    while not receipt.is_published():
        if not poller.poll(10_000) or device.loop_read():
            raise OSError("the broker stopped answering")


async def measure_fleet(broker: Mosquitto, messages: list[aiomqtt.Message], size: int) -> None:
    process = psutil.Process(broker.process.pid)
    memory, start_cpu_s = process.memory_info().rss, get_cpu_seconds(process)
    fleet = connect_fleet(broker, size)
    memory_kb, cpu_ms = (
        (process.memory_info().rss - memory) / size / 1000,
        (get_cpu_seconds(process) - start_cpu_s) / size * 1000,
    )
    print(f"{len(fleet):,} connections on one mosquitto: {memory_kb:.0f} kB and {cpu_ms:.2f} ms of CPU each")

    rate, seconds, received = round(FLEET_SIZE * len(messages) / VISIT_INTERVAL_S), 3, 0
    async with create_subscriber(broker) as client:
        await client.subscribe([("hci/+/action/+", 1), ("hci/+/state/changed", 1)])
        start_cpu_s, events = get_cpu_seconds(process), 0
        for count in range(rate * seconds):
            number, message = count % size, messages[count % len(messages)]
            topic = message.topic.value.replace(DEVICE, f"kiosk-{number:05}")
            publish_and_wait(fleet[number], topic, message.payload, retain=topic.endswith("/state"))
            events += not topic.endswith("/state")
            await asyncio.sleep(0)
        while last := await drain_messages(client, 0.5):
            received += len(last)
    cpu_fraction = (get_cpu_seconds(process) - start_cpu_s) / seconds
    print(
        f"{FLEET_SIZE:,} kiosks with that visit each {VISIT_INTERVAL_S} s, "
        f"{rate:,} messages a second: {cpu_fraction:.0%} of a core"
    )
    print(f"events that reached a subscriber: {received:,} of {events:,} (target: all)")


def main() -> None:
    size = int(sys.argv[1]) if sys.argv[1:] else 1000
    max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if max_open_files < size + 100:
        sys.exit(f"this needs {size + 100} open files: raise ulimit -Hn")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    with TemporaryDirectory() as directory, Mosquitto(Path(directory), tls=True) as broker:
        asyncio.run(measure_fleet(broker, asyncio.run(measure_kiosk(broker)), size))


if __name__ == "__main__":
    main()
