"""Serves an emulated meter as a raw SCPI socket on loopback."""

import select
import socket
import threading
import time
from contextlib import suppress
from typing import Self

from .endpoints import LOOPBACK, listen
from .power_meter import EmulatedMeter

_MAX_LINE_BYTES = 65_536
_IDLE_S = 0.02


class MeterServer:
    """Serves from threads inside a `with` block. A second client can move the receiver meanwhile."""

    def __init__(self, meter: EmulatedMeter, tcp_port: int = 0, measurement_s: float = 0.0) -> None:
        self.meter = meter
        self._measurement_s = measurement_s
        self._listener = listen(tcp_port)
        self.resource = f"TCPIP::{LOOPBACK}::{self._listener.getsockname()[1]}::SOCKET"
        self._clients: set[socket.socket] = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True)

    def _accept(self) -> None:
        with self._listener:
            while not self._stopping.is_set():
                if select.select([self._listener], [], [], _IDLE_S)[0]:
                    with suppress(OSError):
                        client, _ = self._listener.accept()
                        self._clients.add(client)
                        threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with suppress(OSError), client, client.makefile("rb") as lines:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while line := lines.readline(_MAX_LINE_BYTES):
                with self._lock:
                    before = self.meter.measurements
                    answer = self.meter.execute(line.decode("latin-1"))
                    if busy_s := self._measurement_s * (self.meter.measurements - before):
                        time.sleep(busy_s)
                if answer is not None:
                    client.sendall(f"{answer}\n".encode())
        self._clients.discard(client)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join(timeout=5)
        for client in self._clients.copy():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
