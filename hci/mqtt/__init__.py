"""The bridge from a hub to an MQTT broker. It needs the `mqtt` extra; docs/mqtt.md lists its topics."""

from hci.mqtt.bridge import Bridge
from hci.mqtt.broker import Broker
from hci.mqtt.topics import DeviceTopics

__all__ = ["Bridge", "Broker", "DeviceTopics"]
