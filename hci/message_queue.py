"""A bounded message queue for a slow consumer."""

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence

from recognizer.messages import Message

MAX_QUEUED = 1000
MAX_QUEUED_LOSSLESS = 20_000
MAX_BYTES = 8 * 2**20
MAX_BYTES_LOSSLESS = 16 * 2**20
MAX_LAG_S = 0.5
REPLACEABLE_TYPES = frozenset({"reading", "tick", "status", "preview", "sessions"})


def find_unannounced_people(queued: Iterable[tuple[str, int | None]]) -> set[int | None]:
    """Return the people whose `person.entered` is still queued, given the type and person of each queued message.

    A single user enters repeatedly under one id, so only each person's first presence message counts.
    """
    first_types: dict[int | None, str] = {}
    for message_type, person in queued:
        if message_type.startswith("person."):
            first_types.setdefault(person, message_type)
    return {person for person, message_type in first_types.items() if message_type == "person.entered"}


class MessageQueue[Item]:
    """A queue in which a newer message of `REPLACEABLE_TYPES` replaces older ones. No other message is dropped.

    A consumer that lags by less than `MAX_LAG_S` loses nothing. Not thread-safe.
    """

    def __init__(self, *, lossless: bool = False) -> None:
        self.lossless = lossless
        self._last_id = self._byte_count = 0
        self._items: OrderedDict[int, tuple[object, Item, int]] = OrderedDict()
        self._series: dict[object, deque[tuple[float, int]]] = {}

    def __len__(self) -> int:
        return len(self._items)

    @property
    def overflowing(self) -> bool:
        """Whether the queue exceeds its limit of messages or bytes."""
        max_count, max_bytes = (MAX_QUEUED_LOSSLESS, MAX_BYTES_LOSSLESS) if self.lossless else (MAX_QUEUED, MAX_BYTES)
        return len(self._items) > max_count or self._byte_count > max_bytes

    def put(self, message: Message, item: Item, size: int = 0) -> int:
        """Queue `item`, which encodes `message` in `size` bytes, and return how many older items it replaced."""
        self._last_id += 1
        key, replaced_count = None, 0
        if message.type in REPLACEABLE_TYPES and not self.lossless:
            key = (message.type, getattr(message, "person", None))
            series = self._series.setdefault(key, deque())
            if series and abs(message.t - series[0][0]) > MAX_LAG_S:  # t falls when a hub restarts
                replaced_count = len(series)
                while series:
                    self._byte_count -= self._items.pop(series.pop()[1])[2]
            series.append((message.t, self._last_id))
        self._items[self._last_id] = (key, item, size)
        self._byte_count += size
        return replaced_count

    def pop(self) -> Item:
        """Remove and return the oldest item."""
        _, (key, item, size) = self._items.popitem(last=False)
        self._byte_count -= size
        if key is not None:
            self._series[key].popleft()
            if not self._series[key]:
                del self._series[key]
        return item

    def rewrite(self, edit: Callable[[list[Item]], Sequence[Item | None]]) -> list[Item]:
        """Replace the items with the result of `edit`, in which None drops an item. Return the dropped items."""
        dropped = []
        edited = edit([item for _, item, _ in self._items.values()])
        for (item_id, (key, item, size)), new_item in zip(list(self._items.items()), edited, strict=True):
            if new_item is None:
                del self._items[item_id]
                self._byte_count -= size
                dropped.append(item)
            else:
                self._items[item_id] = key, new_item, size
        remaining = {
            key: deque(entry for entry in series if entry[1] in self._items) for key, series in self._series.items()
        }
        self._series = {key: series for key, series in remaining.items() if series}
        return dropped

    def clear(self) -> None:
        """Drop everything."""
        self._byte_count = 0
        self._items.clear()
        self._series.clear()
