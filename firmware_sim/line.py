"""A serial line to an emulated device: its timing and its faults, with no I/O. Times are in seconds."""

import math
import re
from collections import Counter, deque

from ..hil.serial_link import BITS_PER_BYTE
from ..support.seeding import random_stream
from .device import Device, Reply
from .faults import Faults


class _Wire:
    """One direction of the line. Messages keep their order, and each arrives with its last byte."""

    def __init__(self, byte_s: float) -> None:
        self._byte_s = byte_s
        self._free_at = -math.inf
        self.in_flight: deque[tuple[float, bytes]] = deque()

    def send(self, message: bytes, now: float) -> None:
        self._free_at = max(self._free_at, now) + len(message) * self._byte_s
        self.in_flight.append((self._free_at, message))

    @property
    def next_arrival(self) -> float:
        return self.in_flight[0][0] if self.in_flight else math.inf


class Line:
    """Carries bytes both ways at once, at `baud` or, if that is 0, instantly."""

    def __init__(self, device: Device, baud: int = 0, faults: Faults | None = None) -> None:
        self.faults = faults or Faults()
        self.injected: Counter[str] = Counter()
        """How often each fault has struck."""
        self.unplugged_until = -math.inf
        self.hang_up_at = math.inf
        """When the device closes the connection."""
        self._device = device
        self._random = random_stream(self.faults.seed, "line faults")
        self._byte_s = BITS_PER_BYTE / baud if baud else 0.0
        self._to_device, self._to_host = _Wire(self._byte_s), _Wire(self._byte_s)
        self._busy_until = -math.inf

    def from_host(self, data: bytes, now: float) -> None:
        if now >= self.unplugged_until:
            self._send(self._to_device, data, now)

    def from_device(self, data: bytes, now: float) -> None:
        """Send what the device says unasked."""
        self._send(self._to_host, data, now)

    def advance(self, now: float) -> bytes:
        """Let the device take what has reached it by `now`, and return what has reached the host."""
        while (due := self._device_due) <= now:
            _, message = self._to_device.in_flight.popleft()
            if self._strikes("unplug"):
                self.unplug(due)
            elif self._strikes("reset"):
                self.reset(due)
            else:
                self._answer(self._device.receive(message), due)
        arrived = bytearray()
        while self._to_host.next_arrival <= now:
            arrived += self._to_host.in_flight.popleft()[1]
        return bytes(arrived)

    def reset(self, now: float) -> None:
        self._answer(self._device.restart(), now)

    def unplug(self, now: float) -> None:
        self._to_device, self._to_host = _Wire(self._byte_s), _Wire(self._byte_s)
        self.unplugged_until = now + self.faults.unplug_s
        self.reset(self.unplugged_until)

    @property
    def next_event(self) -> float:
        """When `advance` next has something to do."""
        return min(self._device_due, self._to_host.next_arrival)

    @property
    def backlog(self) -> int:
        """How many messages the device has yet to take."""
        return len(self._to_device.in_flight)

    @property
    def _device_due(self) -> float:
        return max(self._to_device.next_arrival, self._busy_until)

    def _answer(self, reply: Reply, now: float) -> None:
        self._busy_until = now + reply.busy_s
        self._send(self._to_host, reply.data, self._busy_until)
        if reply.hang_up:
            self.hang_up_at = max([self._busy_until, *(at for at, _ in self._to_host.in_flight)])

    def _send(self, wire: _Wire, data: bytes, now: float) -> None:
        for message in re.findall(rb"[^\n]*\n|[^\n]+", data):
            if self._strikes("drop"):
                continue
            if self._strikes("garble"):
                garbled = bytearray(message)
                garbled[self._random.integers(len(message))] ^= 1 << int(self._random.integers(8))
                # The flipped bit may have made an LF, and a device takes at most one at a time.
                head, newline, message = bytes(garbled).partition(b"\n")
                wire.send(head + newline, now)
            elif self._strikes("cut"):
                message = message[: self._random.integers(len(message))]
            if message:
                wire.send(message, now + self.faults.late_s * self._strikes("late"))

    def _strikes(self, fault: str) -> bool:
        chance: float = getattr(self.faults, fault)
        struck = chance > 0 and self._random.random() < chance
        if struck:
            self.injected[fault] += 1
        return struck
