"""Detect a truncated or damaged video from what FFmpeg reports about its packets and frames."""

import math

import av
from av.container import InputContainer

from recognizer.sources.base import validate_fps

DURATION_TOLERANCE_S = 0.5
"""How much shorter than its stated duration a complete video may be: some recorders state the wall-clock time."""
MEASURED_DURATION_TOLERANCE_FRAMES = 2
"""The same for a Matroska track with a `DURATION` tag, which the muxer computed from its packets."""
MAX_MATROSKA_OVERHEAD_BYTES = 128
"""An upper bound on the cluster and block headers between two packets."""
TRANSPORT_PACKET_SIZES = (188, 192, 204)


class IntegrityMonitor:
    """Follows the decoding of `stream`, and describes any loss at the end."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._stream_index = stream.index
        self._format_names = container.format.name.split(",")
        self._file_size = container.size or 0
        # A stream's duration counts from its first frame. A container's covers all its streams, audio included.
        stream_duration = float((stream.duration or 0) * (stream.time_base or 0))
        if "avi" in self._format_names and stream.average_rate:  # FFmpeg scales the duration to the bytes present
            stream_duration = float(stream.frames / stream.average_rate)
        timed_streams = [stream] if stream_duration else container.streams
        self._time_bases = {timed.index: float(timed.time_base or 0) for timed in timed_streams}
        self._start_time = float((stream.start_time or 0) * (stream.time_base or 0)) if stream_duration else 0.0
        duration = stream_duration or (container.duration or 0) / av.time_base
        self.duration = None if container.duration_estimation_method == "bitrate" else duration or None
        """The duration in seconds that the file states."""
        self._tolerance = DURATION_TOLERANCE_S
        if "DURATION" in stream.metadata and (fps := validate_fps(float(stream.average_rate or 0))):
            self._tolerance = MEASURED_DURATION_TOLERANCE_FRAMES / min(fps, 30)  # audio packets last up to 60 ms
        self._end_time = self._start_time
        self._packet_position = self._end_position = 0
        self._has_frames = self._is_damaged = self._ends_with_error = False
        self._has_corrupt_packet = self._has_timestamp_gap = False
        self._max_next_dts = math.inf

    def add_packet(self, packet: av.Packet[av.stream.Stream]) -> None:
        """Record a demuxed packet of any stream."""
        index = packet.stream_index
        is_video = index == self._stream_index
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is not None and index in self._time_bases:
            self._end_time = max(self._end_time, (timestamp + (packet.duration or 0)) * self._time_bases[index])
        if "matroska" in self._format_names and packet.pos is not None:
            # This demuxer skips to the next valid cluster without reporting an error.
            if packet.pos != self._packet_position:  # laced packets share one position
                self._is_damaged |= self._has_frames and self._count_unread_bytes(packet.pos) > 0
                self._packet_position = self._end_position = packet.pos
            self._end_position += packet.size + sum(side_data.data_size for side_data in packet.iter_sidedata())
        if is_video:
            self._ends_with_error = packet.is_corrupt
            self._has_corrupt_packet |= packet.is_corrupt
            if packet.dts is not None and packet.duration:
                self._has_timestamp_gap |= packet.dts > self._max_next_dts
                self._max_next_dts = packet.dts + 1.5 * packet.duration

    def add_frame(self, frame: av.VideoFrame) -> None:
        """Record a decoded frame."""
        if frame.decode_error_flags:
            self.add_error()
        self._has_frames = True

    def add_error(self) -> None:
        """Record a demuxing or decoding error. Those before the first frame are normal in a file cut from a stream."""
        self._ends_with_error = True
        self._is_damaged |= self._has_frames

    def describe_loss(self, decoded_seconds: float) -> str | None:
        """Return a warning if data was missing. Call this after the last frame, which ends at `decoded_seconds`."""
        duration = self.duration or 0
        if self._ends_with_error or self._has_incomplete_end():
            total = f" of {duration:.1f} s" if decoded_seconds < duration - self._tolerance else ""
            return f"the video is cut short: it ends at {decoded_seconds:.1f} s{total}"
        # MPEG-TS also marks a packet as corrupt where two complete recordings are concatenated.
        if self._is_damaged or (self._has_corrupt_packet and self._has_timestamp_gap):
            return "the video is damaged: some frames are missing or corrupt"
        return None

    def _has_incomplete_end(self) -> bool:
        if "mpegts" in self._format_names:  # it states no duration, but its packets have a fixed size
            return self._file_size > 0 and all(self._file_size % size for size in TRANSPORT_PACKET_SIZES)
        if self.duration:
            return self._end_time - self._start_time < self.duration - self._tolerance
        # A browser's WebM has no duration, and no index after its last packet.
        return "matroska" in self._format_names and self._count_unread_bytes(self._file_size) > 0

    def _count_unread_bytes(self, position: int) -> int:
        return position - self._end_position - MAX_MATROSKA_OVERHEAD_BYTES
