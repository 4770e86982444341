"""A session's `status` messages, and the logging of its warnings."""

from hci.console import collect_unreported
from hci.hub.behavior_runners import BehaviorRunners
from hci.hub.config import HubConfig
from hci.hub.feeds.base import Feed, FeedUpdate
from hci.hub.metrics import FrameMeter
from hci.hub.subscribers import Fanout, Subscriber
from hci.protocol import Status


class StatusSender:
    def __init__(self, config: HubConfig, feed: Feed, fanout: Fanout, runners: BehaviorRunners) -> None:
        self.meter = FrameMeter()
        self._config, self._feed, self._fanout, self._runners = config, feed, fanout, runners
        self._reported_warnings: set[str] = set()

    def log_warnings(self) -> bool:
        """Log each warning that is new to the hub, and return whether any is new to this session."""
        new_warnings = collect_unreported(self._feed.warnings, self._reported_warnings)
        self._config.log.write_warnings(new_warnings)
        return bool(new_warnings)

    def send(self, feed_state: FeedUpdate) -> None:
        """Send each subscriber a status with the behaviours that it may see."""
        fanout = self._fanout
        views: dict[tuple[Subscriber, ...], list[Subscriber]] = {}
        owners = tuple(client for client in fanout.subscribers if client.runners)
        for client in fanout.subscribers:
            if "status" in client.topics:
                views.setdefault(owners if client.is_watching else (client,) if client.runners else (), []).append(
                    client
                )
        for visible_owners, audience in views.items():
            status = Status(
                t=fanout.t,
                source=self._feed.name,
                health=feed_state.health,
                detail=feed_state.detail,
                paused=feed_state.health == "paused",
                consent=feed_state.consent,
                fps=self.meter.fps,
                latency_ms=self.meter.latency_ms,
                dropped=self._feed.dropped_count,
                skipped=fanout.skipped_count,
                cpu_percent=self._config.metrics.process.cpu_percent,
                memory_mb=self._config.metrics.process.memory_mb,
                subscribers=len(fanout.subscribers),
                warnings=self._feed.warnings + self._config.load.warnings,
                accepting=self._config.load.is_accepting,
                overloaded=self._config.load.is_overloaded,
                behaviors=self._runners.get_statuses(visible_owners),
            )
            fanout.send(status, audience)
