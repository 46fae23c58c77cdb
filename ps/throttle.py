"""A limit on how often something may happen."""

from collections import Counter
from collections.abc import Hashable


class Throttle:
    """Allows each key `per_s` events in each second. It remembers no key for longer than that."""

    def __init__(self, per_s: int) -> None:
        self._per_s = per_s
        self._counts: Counter[Hashable] = Counter()
        self._renewal_s = 0.0

    def allows(self, key: Hashable, now_s: float) -> bool:
        if now_s >= self._renewal_s:
            self._counts.clear()
            self._renewal_s = now_s + 1
        self._counts[key] += 1
        return self._counts[key] <= self._per_s
