"""`hci mqtt`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hci.cli.options import HubUrlOption, TokenOption


def mqtt(
    broker: Annotated[str, Option(metavar="URL", help="mqtts://host[:8883], or mqtt://host[:1883] with no TLS.")],
    device: Annotated[str | None, Option(help="This machine's name in topics. By default its host name.")] = None,
    prefix: Annotated[str, Option(help="What every topic begins with.")] = "hci",
    include: Annotated[
        list[str] | None,
        Option(
            metavar="presence|emotions|gestures|readings|reasons",
            help="Publish this besides states and actions; repeatable.",
        ),
    ] = None,
    action_expiry: Annotated[
        float, Option(metavar="SECONDS", help="Drop an action that cannot be sent to the broker within this time.")
    ] = 10,
    username: Annotated[str | None, Option(help="The name to give the broker.")] = None,
    password: Annotated[
        str | None, Option(envvar="HCI_MQTT_PASSWORD", help="Prefer the variable, which other users cannot see.")
    ] = None,
    ca_file: Annotated[Path | None, Option(help="A PEM certificate to trust, in place of the system's.")] = None,
    tls_cert: Annotated[Path | None, Option(help="This device's PEM certificate, if the broker asks for one.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its key, unless that is in the same file.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for a hub or a broker that is not there yet.")] = False,
    hub: HubUrlOption = None,
    token: TokenOption = None,
) -> None:
    """Publish a hub's states and actions to an MQTT broker, and bring signals back."""
    import os
    import signal

    for signal_number in (signal.SIGINT, signal.SIGTERM):  # exit at once: the last will reports the disconnection
        signal.signal(signal_number, lambda *_: os._exit(0))

    import asyncio
    import logging
    import socket

    import hci
    from hci.mqtt import Bridge, Broker, DeviceTopics

    logging.basicConfig(format="hci: %(message)s", level=logging.INFO)
    logging.getLogger("mqtt").setLevel(logging.CRITICAL)  # aiomqtt's log duplicates the bridge's
    categories = [category.strip().lower() for value in include or () for category in value.split(",")]
    topics = DeviceTopics(
        socket.gethostname() if device is None else device, prefix.strip("/"), categories, action_expiry
    )
    connection_settings = Broker(
        broker, username=username, password=password, ca_file=ca_file, cert=tls_cert, key=tls_key
    )
    if connection_settings.is_unencrypted_remote:
        logging.warning("the password and the messages will cross the network unencrypted: use mqtts://")
    hub_client = hci.connect(hub, token, types=topics.subscription, wait=wait)
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:  # aiomqtt cannot use Windows' default
        runner.run(Bridge(hub_client, connection_settings, topics, wait=wait).run())
