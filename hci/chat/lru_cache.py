"""A mapping of bounded size."""

from collections import OrderedDict


class LruCache[Key, Value]:
    """Holds up to `capacity` entries, and evicts the one that was least recently read or written."""

    def __init__(self, capacity: int) -> None:
        self.entries = OrderedDict[Key, Value]()
        self._capacity = capacity

    def get(self, key: Key) -> Value | None:
        """Return the value of `key`, or None."""
        if key not in self.entries:
            return None
        self.entries.move_to_end(key)
        return self.entries[key]

    def put(self, key: Key, value: Value) -> None:
        """Set the value of `key`."""
        self.entries[key] = value
        self.entries.move_to_end(key)
        if len(self.entries) > self._capacity:
            self.entries.popitem(last=False)
