"""Where a host reaches an emulated device: a pty, or a TCP port on loopback."""

import os
import select
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ..support.errors import InputError, RisfleetError

LOOPBACK = "127.0.0.1"
_READ_BYTES = 4096


class Endpoint(Protocol):
    port: str
    """What the host opens."""

    def read(self, timeout_s: float) -> bytes:
        """Whatever the host has sent, after waiting up to `timeout_s` for it."""

    def write(self, data: bytes) -> None:
        """Send to the host. As on a real line, what it leaves unread is lost in the end."""

    def unplug(self) -> None:
        """Break the host's connection, and take no new one."""

    def plug_in(self) -> None: ...

    def close(self) -> None: ...


def publish_link(link: Path, pty: str) -> None:
    """Make `link` point to `pty`. Only a link that a killed emulator left behind is replaced."""
    try:
        if link.is_symlink() and str(link.readlink()).startswith(("/dev/pts/", "/dev/ttys")):
            # The names of ptys are reused: one that is younger than the link is not the link's own.
            gone = not link.exists() or link.stat().st_ctime_ns > link.lstat().st_ctime_ns
            if gone or link.readlink() == Path(pty):
                link.unlink()
        link.symlink_to(pty)
    except FileExistsError:
        raise InputError(f"{link} already exists; stop the emulator there, or name another --link") from None
    except OSError as error:
        raise InputError(f"cannot make the link {link}: {error.strerror}") from error


class PtyEndpoint:
    """A pty behind the symbolic link `link`, which keeps its name when the pty is unplugged."""

    def __init__(self, link: Path) -> None:
        self.port = str(link)
        self._link = link.absolute()
        self._ends: tuple[int, ...] = ()
        self.plug_in()

    def plug_in(self) -> None:
        if sys.platform == "win32":
            raise InputError("Windows has no ptys; use --tcp PORT, and open socket://127.0.0.1:PORT")
        import tty

        # Holding the host's end open too lets hosts come and go without hanging up the line.
        ours, hosts = os.openpty()
        tty.setraw(hosts)
        os.set_blocking(ours, False)
        try:
            publish_link(self._link, os.ttyname(hosts))
        except InputError:
            os.close(ours)
            os.close(hosts)
            raise
        self._ends = (ours, hosts)

    def read(self, timeout_s: float) -> bytes:
        if select.select(self._ends[:1], [], [], timeout_s)[0]:
            with suppress(BlockingIOError):
                return os.read(self._ends[0], _READ_BYTES)
        return b""

    def write(self, data: bytes) -> None:
        with suppress(BlockingIOError):
            os.write(self._ends[0], data)

    def unplug(self) -> None:
        if self._ends:
            self._link.unlink(missing_ok=True)
        for end in self._ends:
            os.close(end)
        self._ends = ()

    def close(self) -> None:
        self.unplug()


def listen(tcp_port: int) -> socket.socket:
    """A listening socket on loopback. Port 0 takes any free one."""
    try:
        return socket.create_server((LOOPBACK, tcp_port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise RisfleetError(f"cannot listen on port {tcp_port}: {cause}; name another, or 0") from error


class TcpEndpoint:
    """A raw TCP port, as a serial server offers. Like a serial port, it serves one host at a time."""

    def __init__(self, tcp_port: int) -> None:
        self._listener = listen(tcp_port)
        self._host: socket.socket | None = None
        self._host_has_finished = False
        self._plugged_in = True
        self.port = f"socket://{LOOPBACK}:{self._listener.getsockname()[1]}"

    def read(self, timeout_s: float) -> bytes:
        sending = [self._host] if self._host and not self._host_has_finished else []
        ready, _, _ = select.select([*sending, self._listener], [], [], timeout_s)
        if sending and sending[0] in ready:
            with suppress(OSError):
                if data := sending[0].recv(_READ_BYTES):
                    return data
            # It may have closed only its sending half, and still be waiting for replies.
            self._host_has_finished = True
        elif ready:
            with suppress(OSError):
                self._admit(self._listener.accept()[0])
        return b""

    def _admit(self, newcomer: socket.socket) -> None:
        if not self._plugged_in or (self._host and not self._host_has_finished):
            newcomer.close()
            return
        self.hang_up()
        newcomer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        newcomer.setblocking(False)
        self._host = newcomer

    def write(self, data: bytes) -> None:
        if self._host:
            with suppress(OSError):
                self._host.send(data)

    def hang_up(self) -> None:
        if self._host:
            self._host.close()
        self._host, self._host_has_finished = None, False

    def unplug(self) -> None:
        self.hang_up()
        self._plugged_in = False

    def plug_in(self) -> None:
        self._plugged_in = True

    def close(self) -> None:
        self.hang_up()
        self._listener.close()
