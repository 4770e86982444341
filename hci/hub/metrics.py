"""Measurements: the rates in a session's `status`, and the hub's Prometheus metrics."""

import time

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from hci.hub.refusals import REFUSALS

LATENCY_BUCKETS_S = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)


class FrameMeter:
    """A session's frame rate and mean latency over the last completed window."""

    def __init__(self) -> None:
        self.fps = self.latency_ms = 0.0
        self.start_window()

    def add_frame(self, latency_s: float) -> None:
        """Count a frame whose messages were sent `latency_s` after it was received."""
        self._frame_count += 1
        self._latency_sum_s += latency_s

    def update(self) -> None:
        """Complete the window and start the next."""
        self.fps = round(self._frame_count / max(time.monotonic() - self._window_start, 0.1), 1)
        self.latency_ms = round(1000 * self._latency_sum_s / max(self._frame_count, 1), 2)
        self.start_window()

    def start_window(self) -> None:
        """Discard the counts of the current window."""
        self._frame_count, self._latency_sum_s, self._window_start = 0, 0.0, time.monotonic()


class ProcessMeter:
    """The process's CPU use over the last completed window, and its resident memory."""

    def __init__(self) -> None:
        self.cpu_percent, self.memory_mb = 0.0, _get_memory_mb()
        self.start_window()

    def update(self) -> None:
        """Complete the window and start the next."""
        cpu_s, elapsed_s = time.process_time() - self._cpu_start, time.monotonic() - self._window_start
        self.cpu_percent, self.memory_mb = round(100 * cpu_s / elapsed_s, 1), _get_memory_mb()
        self.start_window()

    def start_window(self) -> None:
        """Discard the CPU time of the current window."""
        self._cpu_start, self._window_start = time.process_time(), time.monotonic()


class HubMetrics:
    """One hub's metrics, in a registry of their own. No name or label comes from a request or a face."""

    def __init__(self) -> None:
        self.process = ProcessMeter()
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.sessions = Gauge("hci_sessions", "Sessions with a connection.", registry=registry)
        self.capacity = Gauge("hci_session_capacity", "Sessions admitted at the measured load.", registry=registry)
        self.connections = Gauge("hci_connections", "Open WebSocket connections.", registry=registry)
        self.ready = Gauge("hci_ready", "1 while /readyz answers 200.", registry=registry)
        self.overloaded = Gauge("hci_overloaded", "1 while sessions get less than --min-fps.", registry=registry)
        self.frames_read = Counter("hci_frames_read", "Frames that were processed.", registry=registry)
        self.frames_dropped = Counter("hci_frames_dropped", "Frames replaced by a newer one.", registry=registry)
        self.latency = Histogram(
            "hci_frame_latency_seconds",
            "Time from receiving a frame to sending its messages.",
            buckets=LATENCY_BUCKETS_S,
            registry=registry,
        )
        self.refusals = Counter("hci_refusals", "Clients refused or closed by a limit.", ["reason"], registry=registry)
        for reason in REFUSALS:
            self.refusals.labels(reason)  # exported as 0, so that rate() sees the first refusal

    def render(self) -> bytes:
        """Return the metrics in Prometheus's text format."""
        return generate_latest(self._registry)


def _get_memory_mb() -> float:
    return round(psutil.Process().memory_info().rss / 1e6, 1)
