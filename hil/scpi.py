"""An instrument that speaks SCPI, reached through PyVISA."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..support.errors import HardwareError, InputError
from ..support.system import Closable

_CONNECT_TIMEOUT_MS = 2000
_ERROR_QUERY = re.compile(r"SYST(EM)?:ERR(OR)?(:NEXT)?\?$", re.IGNORECASE)


def is_query(command: str) -> bool:
    return "?" in re.sub(r"\"[^\"]*\"|'[^']*'", "", command)


class ScpiInstrument(Closable):
    """The instrument at a VISA `resource`. No other is looked for. `setup` is sent on each connection."""

    def __init__(
        self, resource: str, setup: Sequence[str] = (), timeout_s: float = 5.0, visa_library: str = "@py"
    ) -> None:
        self.resource = resource
        # Errors that an earlier program left in the queue would be blamed on the set-up.
        self._setup = ("*CLS", *setup) if any(map(_ERROR_QUERY.search, setup)) else setup
        self.timeout_s = timeout_s
        self._visa_library = visa_library
        self._session: Any = None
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
        except Exception as error:  # pyvisa-py raises the base class itself.
            cause = " ".join(str(error).split())
            raise HardwareError(
                f"{self.resource}: cannot be opened ({cause}); check the address and the instrument's power"
            ) from error
        session.read_termination = session.write_termination = "\n"
        session.encoding = "latin-1"
        return session

    def _exchange(self, commands: Sequence[str]) -> str:
        # On a raw socket, a small write that follows another waits some 40 ms for TCP's acknowledgement.
        # So all commands up to a query go in one write.
        batched = self.resource.upper().endswith("::SOCKET")
        self._session.timeout = 1000 * self.timeout_s
        answer, batch = "", []
        for number, command in enumerate(commands, 1):
            batch.append(command)
            if is_query(command) or not batched or number == len(commands):
                answer = self._transfer(batch) or answer
                batch = []
        return answer

    def _transfer(self, batch: list[str]) -> str:
        from pyvisa.errors import Error as VisaError

        last = batch[-1]
        try:
            self._session.write("\n".join(batch))
            answer = self._session.read_raw().decode("latin-1").strip() if is_query(last) else ""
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
        if _ERROR_QUERY.search(last) and not re.match(r"\+?0\b", answer):
            raise HardwareError(f"{self.resource} reports {answer!r:.200}; check the commands before {last}")
        return answer

    def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            with suppress(Exception):
                session.close()
