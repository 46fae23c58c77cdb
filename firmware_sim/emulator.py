"""Serves any emulated device on a pty or a TCP port, with baud timing and faults."""

import math
import threading
import time
from pathlib import Path
from typing import Self

from .device import Device, RelayDevice
from .endpoints import Endpoint, PtyEndpoint, TcpEndpoint
from .faults import Faults
from .line import Line

_IDLE_S = 0.02
_RELAY_POLL_S = 0.0005
_WAKE_EARLY_S = 0.0003
"""Sleeps overshoot by the time of a few bytes, so the last stretch before a delivery is polled."""
_MAX_BACKLOG = 256


class Emulator:
    """`device` on a pty at `link` or, without one, on `tcp_port` of loopback (0: any free port).

    Hosts can open `port` at once. Call `serve`, or use a `with` block to serve from a thread.
    """

    def __init__(
        self,
        device: Device,
        *,
        link: Path | None = None,
        tcp_port: int = 0,
        baud: int = 0,
        faults: Faults | None = None,
    ) -> None:
        self.device = device
        self.line = Line(device, baud, faults)
        self.failure: Exception | None = None
        """What the device raised, if that has ended the `with` block's thread."""
        self._endpoint: Endpoint = TcpEndpoint(tcp_port) if link is None else PtyEndpoint(link)
        self.port = self._endpoint.port
        self._relay = device if isinstance(device, RelayDevice) else None
        self._last_sent_at = -math.inf
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._serve_until_failure, daemon=True)

    def serve(self) -> None:
        """Answer hosts until `stop` is called or an exception, such as Ctrl-C, arrives."""
        unplugged_until = -math.inf
        try:
            while not self._stopping.is_set():
                if self.line.unplugged_until != unplugged_until:
                    unplugged_until = self.line.unplugged_until
                    self._stay_unplugged(unplugged_until)
                self._exchange()
        finally:
            self._endpoint.close()

    def _serve_until_failure(self) -> None:
        try:
            self.serve()
        except Exception as error:
            self.failure = error

    def _exchange(self) -> None:
        with self._lock:
            now = time.monotonic()
            reply_expected = self._relay is not None and now < self._last_sent_at + 1.0
            wait_s = max(self.line.next_event - now - _WAKE_EARLY_S, 0.0)
            wait_s = min(wait_s, _RELAY_POLL_S if reply_expected else _IDLE_S)
        if self.line.backlog < _MAX_BACKLOG:
            sent = self._endpoint.read(wait_s)
        else:
            # A host that writes faster than the line carries is made to wait, as by a real port.
            sent = b""
            time.sleep(wait_s)
        with self._lock:
            now = time.monotonic()
            if sent:
                self._last_sent_at = now
                self.line.from_host(sent, now)
            if self._relay is not None:
                self.line.from_device(self._relay.poll(), now)
            arrived = self.line.advance(now)
        if arrived:
            self._endpoint.write(arrived)
        if self.line.hang_up_at <= now:
            self.line.hang_up_at = math.inf
            if isinstance(self._endpoint, TcpEndpoint):
                self._endpoint.hang_up()

    def _stay_unplugged(self, until: float) -> None:
        self._endpoint.unplug()
        while (remaining_s := until - time.monotonic()) > 0 and not self._stopping.is_set():
            self._endpoint.read(min(remaining_s, _IDLE_S))
        self._endpoint.plug_in()

    def reset(self) -> None:
        """Restart the device now, as a dip in its supply would."""
        with self._lock:
            self.line.reset(time.monotonic())

    def unplug(self) -> None:
        """Pull the cable now. It is plugged in again after the faults' `unplug_s`."""
        with self._lock:
            self.line.unplug(time.monotonic())

    def stop(self) -> None:
        self._stopping.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *raised: object) -> None:
        self.stop()
        self._thread.join(timeout=5)
        if self.failure and not any(raised):
            raise self.failure
