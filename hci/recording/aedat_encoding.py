"""Encode AEDAT 4.0: a header, LZ4-compressed FlatBuffer packets, and an index of the packets.

dv-processing's own writer is unsuitable: it cannot be flushed, so a killed process can lose a whole static scene; it
aborts the process on a full disk; and it accepts events one at a time, more slowly than a camera sends them.
"""

import struct
from array import array
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, tostring

import lz4.frame  # type: ignore[import-untyped]
import numpy as np
from flatbuffers import Builder  # type: ignore[import-untyped]

from recognizer.arrays import Events, Image
from recognizer.sources.dv.readers import MAGIC, NO_INDEX, NOISE_FILTERED_ATTRIBUTE

EVENT_STREAM_ID, FRAME_STREAM_ID = 0, 1
PACKET_HEADER = struct.Struct("<ii")
"""The stream's number and the packet's length."""
_LZ4 = 1
_BGR = 16
_STORED_EVENT = np.dtype({"names": ["t", "x", "y", "on"], "formats": ["<i8", "<i2", "<i2", "?"], "itemsize": 16})


@dataclass(frozen=True, slots=True)
class AedatPacket:
    """Times are Unix microseconds."""

    stream: int
    body: bytes
    count: int
    first: int
    last: int


def encode_header(camera: str, width: int, height: int) -> bytes:
    """Return the start of a file with one stream of noise-filtered events and one of frames."""
    root = Element("dv", version="2.0")
    streams = _add_node(root, "outInfo")
    for stream, name, kind, attributes in (
        (EVENT_STREAM_ID, "events", "EVTS", {NOISE_FILTERED_ATTRIBUTE: "true"}),
        (FRAME_STREAM_ID, "frames", "FRME", {}),
    ):
        metadata = {"originalModuleName": "hci record", "originalOutputName": name, "typeDescription": name}
        node = _add_node(streams, str(stream), compression="LZ4", typeIdentifier=kind, **metadata)
        _add_node(node, "info", sizeX=width, sizeY=height, source=camera, **attributes)
    builder = Builder()
    description = builder.CreateString(tostring(root))
    builder.StartObject(3)
    builder.PrependInt32Slot(0, _LZ4, None)
    builder.PrependInt64Slot(1, NO_INDEX, None)
    builder.PrependUOffsetTRelativeSlot(2, description, 0)
    builder.FinishSizePrefixed(builder.EndObject(), b"IOHE")
    return MAGIC + bytes(builder.Output())


def encode_event_packet(events: Events, origin: int) -> AedatPacket:
    """Encode at least one event; `origin` is the Unix time, in microseconds, of their `t` = 0."""
    builder = Builder(len(events) * _STORED_EVENT.itemsize + 64)
    builder.StartVector(_STORED_EVENT.itemsize, len(events), 8)
    builder.head -= len(events) * _STORED_EVENT.itemsize
    stored = np.frombuffer(builder.Bytes, _STORED_EVENT, len(events), builder.head)
    stored["t"] = np.rint(events["t"] * 1e6) + origin
    stored["x"], stored["y"], stored["on"] = events["x"], events["y"], events["on"]
    return AedatPacket(
        EVENT_STREAM_ID, _compress_vector(builder, b"EVTS"), len(events), int(stored["t"][0]), int(stored["t"][-1])
    )


def encode_frame_packet(image: Image, timestamp: int) -> AedatPacket:
    """Encode a grayscale or BGR image."""
    builder = Builder(image.size + 256)
    pixels = builder.CreateByteVector(image.tobytes())
    builder.StartObject(11)
    for slot in range(5):  # the time, and the start and end of both frame and exposure
        builder.PrependInt64Slot(slot, timestamp, 0)
    builder.PrependInt8Slot(5, _BGR if image.ndim == 3 else 0, 0)
    builder.PrependInt16Slot(6, image.shape[1], 0)
    builder.PrependInt16Slot(7, image.shape[0], 0)
    builder.PrependUOffsetTRelativeSlot(10, pixels, 0)
    return AedatPacket(FRAME_STREAM_ID, _compress_table(builder, b"FRME"), 1, timestamp, timestamp)


class PacketIndex:
    """The file offset of each packet. It is encoded incrementally, so that closing a long recording is quick."""

    def __init__(self) -> None:
        self._builder = Builder()
        self._entries = array("I")

    def add(self, packet: AedatPacket, position: int) -> None:
        """Add a packet whose header was written at `position`."""
        builder = self._builder
        builder.StartObject(5)
        builder.PrependInt64Slot(0, position + PACKET_HEADER.size, None)
        builder.PrependInt32(len(packet.body))
        builder.PrependInt32(packet.stream)
        builder.PrependStructSlot(1, builder.Offset(), 0)
        for slot, value in enumerate((packet.count, packet.first, packet.last), 2):
            builder.PrependInt64Slot(slot, value, None)
        self._entries.append(builder.EndObject())

    def encode(self) -> bytes:
        self._builder.StartVector(4, len(self._entries), 4)
        for entry in reversed(self._entries):
            self._builder.PrependUOffsetTRelative(entry)
        return _compress_vector(self._builder, b"FTAB")


def _compress_vector(builder: Builder, identifier: bytes) -> bytes:
    vector = builder.EndVector()
    builder.StartObject(1)
    builder.PrependUOffsetTRelativeSlot(0, vector, 0)
    return _compress_table(builder, identifier)


def _compress_table(builder: Builder, identifier: bytes) -> bytes:
    builder.FinishSizePrefixed(builder.EndObject(), identifier)
    body: bytes = lz4.frame.compress(memoryview(builder.Bytes)[builder.head :], store_size=False, content_checksum=True)
    return body


def _add_node(parent: Element, name: str, **attributes: str | int) -> Element:
    node = SubElement(parent, "node", name=name, path=f"{parent.get('path', '/')}{name}/")
    for key, value in attributes.items():
        SubElement(node, "attr", key=key, type="int" if isinstance(value, int) else "string").text = str(value)
    return node
