"""An instrument that speaks SCPI, reached through PyVISA."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..support.errors import HardwareError, InputError
from ..support.system import Closable

_CONNECT_TIMEOUT_MS = 2000
_ERROR_QUERY = re.compile(r"SYST(EM)?:ERR(OR)?(:NEXT)?\?$", re.IGNORECASE)
_DONE_QUERY = re.compile(r"\*OPC\?", re.IGNORECASE)
_POLL_S = 0.005
_LF_AFTER_CR_MS = 50
_LONGEST_BYTEWISE = 4096


def is_query(command: str) -> bool:
    return "?" in re.sub(r"\"[^\"]*\"|'[^']*'", "", command)


class ScpiInstrument(Closable):
    """The instrument at a VISA `resource`. No other is looked for. `setup` is sent on each connection."""

    def __init__(
        self,
        resource: str,
        setup: Sequence[str] = (),
        timeout_s: float = 5.0,
        visa_library: str = "@py",
        *,
        baud: int | None = None,
        line_ending: str = "\n",
    ) -> None:
        self.resource = resource
        # Errors that an earlier program left in the queue would be blamed on the set-up.
        self._setup = ("*CLS", *setup) if any(map(_ERROR_QUERY.search, setup)) else setup
        self.timeout_s = timeout_s
        self._visa_library = visa_library
        self._baud, self._line_ending = baud, line_ending
        self._session: Any = None
        self._is_serial = self._ending_unknown = False
        self._owed = 0
        """Answers that did not come in time. A serial line has no new connection to lose them on."""
        self.send(())

    def send(self, commands: Sequence[str]) -> str:
        """Send `commands` in turn, and return the answer to the last query among them."""
        try:
            if self._session is None:
                self._session = self._connect()
                self._exchange(self._setup)
            return self._exchange(commands)
        except BaseException:
            # An answer may yet come, and would pass for the next one. A new connection is rid of it.
            self.close()
            raise

    def _connect(self) -> Any:
        try:
            import pyvisa
        except ImportError as error:
            raise InputError("a SCPI instrument needs PyVISA: install risfleet's extra [visa]") from error
        try:
            pyvisa.rname.parse_resource_name(self.resource)
        except ValueError as error:
            if self._visa_library == "@py":  # Vendors' libraries also take aliases.
                raise InputError(
                    f"{self.resource}: not a VISA resource; write one such as TCPIP::HOST::5025::SOCKET"
                ) from error
        try:
            session: Any = pyvisa.ResourceManager(self._visa_library).open_resource(
                self.resource, open_timeout=_CONNECT_TIMEOUT_MS
            )
            if self._baud:
                session.baud_rate = self._baud
        except Exception as error:  # pyvisa-py raises the base class itself.
            cause = " ".join(str(error).split())
            raise HardwareError(
                f"{self.resource}: cannot be opened ({cause}); check the address and the instrument's power"
            ) from error
        self._is_serial = isinstance(session, pyvisa.resources.SerialInstrument)
        # Other transports mark the end of a message themselves.
        self._ending_unknown = self._is_serial or isinstance(session, pyvisa.resources.TCPIPSocket)
        session.read_termination, session.write_termination = self._line_ending[-1], self._line_ending
        session.encoding = "latin-1"
        return session

    def _exchange(self, commands: Sequence[str]) -> str:
        # On a raw socket, a small write that follows another waits some 40 ms for TCP's acknowledgement.
        # So all commands up to a query go in one write.
        batched = self.resource.upper().endswith("::SOCKET")
        answer, batch = "", []
        for number, command in enumerate(commands, 1):
            batch.append(command)
            if is_query(command) or not batched or number == len(commands):
                answer = self._transfer_when_done(batch) or answer
                batch = []
        return answer

    def _transfer_when_done(self, batch: list[str]) -> str:
        """`*OPC?` should wait for the instrument to finish, but some answer 0 at once until it has."""
        deadline, answer = time.monotonic() + self.timeout_s, self._transfer(batch)
        if not (asked := _DONE_QUERY.search(last := batch[-1])):
            return answer
        place = last.count("?", 0, asked.start())
        while re.fullmatch(r"\+?0", "".join(answer.split(";")[place : place + 1]).strip()):
            if time.monotonic() > deadline:
                raise HardwareError(
                    f"{self.resource}: still busy after {self.timeout_s:g} s; allow a longer timeout"
                )
            time.sleep(_POLL_S)
            answer, place = self._transfer([last[asked.start() :]]), 0
        return answer

    def _transfer(self, batch: list[str]) -> str:
        from pyvisa.errors import Error as VisaError

        last = batch[-1]
        try:
            self._session.timeout = 1000 * self.timeout_s
            # Unasked bytes would pass for the answer, and every later one would be behind.
            if self._is_serial and not self._owed and (unasked := self._session.bytes_in_buffer):
                self._session.read_bytes(unasked)
            self._session.write(self._line_ending.join(batch))
            received = self._newest_answer() if is_query(last) else b""
        except UnicodeError as error:
            raise InputError(f"{self.resource}: SCPI is ASCII, and {' '.join(batch)!r} is not") from error
        except OSError as error:
            raise HardwareError(
                f"{self.resource}: {(error.strerror or str(error)).lower()}; "
                "check the address, and that remote control is on"
            ) from error
        except VisaError as error:
            raise HardwareError(
                f"{self.resource}: no answer to {last!r} within {self.timeout_s:g} s; "
                "check the command in the instrument's manual, or allow a longer timeout"
            ) from error
        except Exception as error:  # HiSLIP raises RuntimeError, and a tty termios.error.
            raise HardwareError(
                f"{self.resource}: the connection failed ({error}); check the instrument and its cable"
            ) from error
        answer = received.decode("latin-1").replace("\0", "").strip()
        if _ERROR_QUERY.search(last) and not re.match(r"\+?0\b", answer):
            raise HardwareError(f"{self.resource} reports {answer!r:.200}; check the commands before {last}")
        return answer

    def _newest_answer(self) -> bytes:
        """Answers keep their order, so ours is the last of those that are still to come."""
        from pyvisa.errors import VisaIOError

        self._owed += self._is_serial
        answer = self._read_answer()
        with suppress(VisaIOError):  # The instrument never took the earlier query.
            for _ in range(self._owed - 1):
                answer = self._read_answer()
        self._owed = 0
        return answer

    def _read_answer(self) -> bytes:
        """VISA stops at one chosen byte, so the first answer is read byte by byte to see which it is."""
        from pyvisa.errors import VisaIOError

        session, deadline = self._session, time.monotonic() + self.timeout_s
        answer = b""
        while self._ending_unknown and len(answer) < _LONGEST_BYTEWISE and time.monotonic() < deadline:
            answer += bytes(session.read_bytes(1))
            if answer.endswith(b"\r"):
                session.timeout = _LF_AFTER_CR_MS
                with suppress(VisaIOError):
                    answer += bytes(session.read_bytes(1))
                session.timeout = 1000 * self.timeout_s
            if ending := re.search(rb"\n|\r(?!\n)", answer[-2:]):
                session.read_termination, self._ending_unknown = ending[0].decode(), False
                return answer
        return answer + bytes(session.read_raw())

    def identity(self) -> str | None:
        """The answer to `*IDN?`, which home-made instruments may not know."""
        timeout_s, self.timeout_s = self.timeout_s, min(self.timeout_s, 1.0)
        try:
            return self.send(["*IDN?"])
        except HardwareError:
            return None
        finally:
            self.timeout_s = timeout_s

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            with suppress(Exception):
                session.close()
