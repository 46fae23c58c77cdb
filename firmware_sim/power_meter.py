"""A SCPI power meter that reads a simulated channel through a board's pattern, and its socket on loopback."""

import math
import re
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Literal, Self

import numpy as np

from ..radio.channel import draw_receivers
from ..radio.emulation import SimulatedBench, SimulatedLink
from ..radio.scenes import LinkScore, Scene, SimulatedScene
from ..support.arrays import States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .endpoints import LOOPBACK, listen

type MeterFault = Literal["max-hold", "lag", "deaf"]
"""It starts in max-hold; each reading is the one before; or no pattern changes what it sees."""

_TRACE_POINTS = 101
_OPERATION_COMPLETE, _EXECUTION_ERROR, _COMMAND_ERROR = 1, 16, 32
_ERROR_QUEUED, _EVENT_SUMMARY = 4, 32
"""Bits of the status byte."""
# Frequency, bandwidth and the like are accepted, so that a lab's set-up commands run, but change nothing.
_IGNORED = r"\*(WAI|SRE)|ABOR|CALC:MARK[^?]*|(FREQ|BAND|BWID|SWE|AVER|DET|POW|INP|UNIT|FORM|TRIG|DISP)[^?]*"


def _short_form(header: str) -> str:
    """`:SENSe:FREQuency:CENTer` as `FREQ:CENT`: four letters, or three where the fourth is a vowel."""
    words = [word.rstrip("0123456789") for word in header.upper().strip(":?").split(":")]
    short = [word if len(word) <= 4 else word[: 3 if word[3] in "AEIOU" else 4] for word in words]
    return ":".join(short).removeprefix("SENS:") + "?" * header.endswith("?")


class _MovingBench:
    """A scene on a clock that starts with the first reading. It scores the patterns that are read."""

    def __init__(self, scene: Scene, clock: Callable[[], float]) -> None:
        self.scene, self.score = scene, LinkScore()
        self._clock = clock
        self._started_s: float | None = None

    def set_pattern(self, states: States) -> None:
        self._states = states

    def read_dbm(self) -> float:
        self._started_s = self._clock() if self._started_s is None else self._started_s
        self._follow_clock()
        self.score.add(self.scene.loss_db(self._states), self.scene.time_s - self.score.seconds)
        return self.scene.read_dbm(self._states)

    def noise_free_dbm(self) -> float:
        self._follow_clock()
        return self.scene.true_dbm(self._states)

    def _follow_clock(self) -> None:
        if self._started_s is not None:
            self.scene.move_to(self._clock() - self._started_s)


class EmulatedMeter:
    """`pattern` returns the states that the surface holds, as seen from the front.

    With a `scene` the receiver moves by `clock`, until it is put somewhere. `relink` gives the link at a
    frequency in Hz, with the surface turned by an angle in degrees. `shown` is what a faulty surface makes of
    a pattern.
    """

    def __init__(
        self,
        link: SimulatedLink,
        pattern: Callable[[], States],
        fault: MeterFault | None = None,
        seed: int = 0,
        scene: Scene | None = None,
        clock: Callable[[], float] = time.monotonic,
        relink: Callable[[float, float], SimulatedLink] | None = None,
        shown: Callable[[States], States] = lambda states: states,
    ) -> None:
        self.measurements = 0
        self._link, self._radio, self._relink = link, link.radio, relink
        self._turn_deg = 0.0
        self._pattern, self._shown = pattern, shown
        self._fault = fault
        self._positions = random_stream(seed, "emulated meter", "positions")
        self._bench = SimulatedBench(link, random_stream(seed, "emulated meter", "channel"))
        self._errors: deque[str] = deque(maxlen=20)
        self._event_status = self._event_mask = 0
        self._gain_db = 0.0
        self._shown_dbm = self._previous_dbm = -math.inf
        self._reset("")
        self.move_receiver(0.0, 0.0)
        self._moving = _MovingBench(scene, clock) if scene else None
        self._commands: dict[str, Callable[[str], object]] = {
            r"\*IDN\?": lambda _: "risfleet,emulated power meter,0,1",
            r"\*OPC\?": lambda _: 1,
            r"\*OPC": self._complete,
            r"\*STB\?": self._status_byte,
            r"\*ESE": self._set_event_mask,
            r"\*ESE\?": lambda _: self._event_mask,
            r"\*(SRE|OPT|TST)\?": lambda _: "0",
            r"\*RST": self._reset,
            r"\*CLS": self._clear_status,
            r"\*ESR\?": self._take_event_status,
            r"SYST:ERR(:NEXT)?\?": lambda _: self._errors.popleft() if self._errors else '0,"No error"',
            r"INIT(:IMM)?": self._measure,
            r"INIT:CONT": self._set_continuous,
            r"(DISP:(WIND:)?)?TRAC:(MODE|TYPE)": self._set_trace_mode,
            r"TRAC:CLE(:ALL)?": self._clear_trace,
            r"(READ|MEAS)(:POW)?\?": lambda _: f"{self._level_dbm(fresh=True):.2f}",
            r"(FETC(:POW)?|CALC:MARK:Y)\?": lambda _: f"{self._level_dbm(self._continuous):.2f}",
            r"TRAC(:DATA)?\?": self._trace,
            r"SIM:POS": lambda text: self.move_receiver(*map(float, text.split(","))),
            r"SIM:POS\?": lambda _: ",".join(f"{value:g}" for value in self._position()),
            r"SIM:LOSS\?": self._score,
            r"SIM:NEXT": lambda _: self.move_receiver(*draw_receivers(self._radio, 1, self._positions)[0]),
            r"SIM:AZ(IM)?": lambda text: self.swing_receiver(float(text)),
            r"SIM:TURN": lambda text: self._rearrange(self._link.radio.frequency_hz, float(text)),
            r"SIM:FREQ": lambda text: self._rearrange(float(text), self._turn_deg),
            r"SIM:GAIN": self._set_gain,
            r"SIM:TRUE\?": lambda _: f"{self.noise_free_dbm():.3f}",
            _IGNORED: lambda _: None,
        }
        self._action = lru_cache(maxsize=64)(self._find_action)

    def _find_action(self, header: str) -> Callable[[str], object] | None:
        short = _short_form(header)
        return next((action for form, action in self._commands.items() if re.fullmatch(form, short)), None)

    def move_receiver(self, azimuth_deg: float, elevation_deg: float = 0.0, distance_m: float = 3.0) -> None:
        self._place_receiver(azimuth_deg, elevation_deg, distance_m)
        self._bench.move_receiver(*self.receiver)

    def swing_receiver(self, azimuth_deg: float) -> None:
        """Move it along an arc, while the scatterers stay."""
        self._place_receiver(azimuth_deg, *self.receiver[1:])
        self._bench.rearrange(self._link, self.receiver)

    def _place_receiver(self, azimuth_deg: float, elevation_deg: float, distance_m: float) -> None:
        if not (abs(azimuth_deg) <= 90 and abs(elevation_deg) <= 90 and 0.01 <= distance_m <= 1e4):
            raise ValueError("the receiver must be in front of the surface, from 0.01 to 10,000 m away")
        self.receiver = (azimuth_deg, elevation_deg, distance_m)
        self._moving = None

    def _rearrange(self, frequency_hz: float, turn_deg: float) -> None:
        if self._relink is None:
            raise ValueError("this meter's link is fixed")
        link = self._relink(frequency_hz, turn_deg)
        self._place_receiver(self.receiver[0] + self._turn_deg - turn_deg, *self.receiver[1:])
        self._link, self._turn_deg = link, turn_deg
        self._bench.rearrange(link, self.receiver)

    def read_dbm(self) -> float:
        """What `READ?` answers."""
        return round(self._level_dbm(fresh=True), 2)

    def _position(self) -> Iterable[float]:
        if self._moving is None:
            return self.receiver
        if not isinstance(self._moving.scene, SimulatedScene):
            raise ValueError("a replay does not tell where the receiver is")
        return self._moving.scene.receiver

    def _score(self, _: str) -> str:
        if self._moving is None:
            raise ValueError("only a site with motion is scored")
        score = self._moving.score
        return f"{score.loss_db:.4f},{score.outage_share:.5f},{score.seconds:.2f}"

    def noise_free_dbm(self, states: States | None = None) -> float:
        """The true power through `states`, or through the pattern now held. No real meter knows it."""
        bench = self._moving or self._bench
        bench.set_pattern(self._shown(self._pattern() if states is None else states))
        return bench.noise_free_dbm() + self._gain_db

    def execute(self, line: str) -> str | None:
        """Obey one line of commands. As on a real instrument, a bad query gets silence, and an error."""
        answers = []
        for command in filter(str.strip, line.split(";")):
            header, *argument = command.split(maxsplit=1)
            if (action := self._action(header)) is None:
                self._errors.append('-113,"Undefined header"')
                self._event_status |= _COMMAND_ERROR
                continue
            try:
                answers.append(action("".join(argument).strip().upper()))
            except TypeError, ValueError, InputError:
                self._errors.append('-224,"Illegal parameter value"')
                self._event_status |= _EXECUTION_ERROR
        return ";".join(str(answer) for answer in answers if answer is not None) or None

    def _measure(self, _: str = "") -> None:
        states, bench = self._shown(self._pattern()), self._moving or self._bench
        bench.set_pattern(np.zeros_like(states) if self._fault == "deaf" else states)
        power_dbm = bench.read_dbm() + self._gain_db
        if self._fault == "lag":
            power_dbm, self._previous_dbm = self._previous_dbm if self.measurements else power_dbm, power_dbm
        self._shown_dbm = max(self._shown_dbm, power_dbm) if self._max_hold else power_dbm
        self.measurements += 1

    def _level_dbm(self, fresh: bool) -> float:
        if fresh or self._shown_dbm == -math.inf:
            self._measure()
        return self._shown_dbm

    def _trace(self, _: str) -> str:
        """A carrier in the middle of the span, over a floor 60 dB down."""
        skirt_db = np.minimum(0.1 * (np.arange(_TRACE_POINTS) - _TRACE_POINTS // 2) ** 2, 60)
        return ",".join(f"{level:.2f}" for level in self._level_dbm(self._continuous) - skirt_db)

    def _reset(self, _: str) -> None:
        self._continuous, self._max_hold = True, self._fault == "max-hold"
        self._clear_trace("")

    def _clear_status(self, _: str) -> None:
        self._errors.clear()
        self._event_status = 0

    def _complete(self, _: str) -> None:
        self._event_status |= _OPERATION_COMPLETE

    def _set_event_mask(self, argument: str) -> None:
        self._event_mask = int(argument) % 256

    def _status_byte(self, _: str) -> int:
        has_event = bool(self._event_status & self._event_mask)
        return _ERROR_QUEUED * bool(self._errors) | _EVENT_SUMMARY * has_event

    def _take_event_status(self, _: str) -> int:
        status, self._event_status = self._event_status, 0
        return status

    def _clear_trace(self, _: str) -> None:
        self._shown_dbm = -math.inf

    def _set_continuous(self, argument: str) -> None:
        self._continuous = ("OFF", "0", "ON", "1").index(argument) >= 2

    def _set_trace_mode(self, argument: str) -> None:
        self._max_hold = bool(("WRIT", "MAXH").index(argument[:4]))
        self._clear_trace("")

    def _set_gain(self, argument: str) -> None:
        if not abs(float(argument)) <= 100:
            raise ValueError("out of range")
        self._gain_db = float(argument)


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
                    before, began_s = self.meter.measurements, time.monotonic()
                    answer = self.meter.execute(line.decode("latin-1"))
                    if busy_s := self._measurement_s * (self.meter.measurements - before):
                        time.sleep(max(began_s + busy_s - time.monotonic(), 0))  # Simulating is part of it.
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
