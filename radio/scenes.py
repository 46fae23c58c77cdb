"""A site as time passes, simulated or replayed: what a meter would show, and the truth behind it."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Complexes, Floats, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .channel import Channels, noise_amplitude
from .emulation import SimulatedLink, own_channel
from .motion import Blockages, Walk
from .motion_settings import EventSettings, MotionSettings
from .room import Rooms, receivers_at
from .room_settings import RoomSettings

OUTAGE_DB = 3.0
_VALUES_AHEAD = 2**13

type Pattern = int | States
"""An index into the codebook, or the states (Q,) of any pattern."""


@dataclass
class LinkScore:
    """Means over time of how far the pattern held lay below the codebook's best."""

    seconds: float = 0.0
    lost_db_s: float = 0.0
    outage_s: float = 0.0

    def add(self, loss_db: float, held_s: float) -> None:
        self.seconds += held_s
        self.lost_db_s += loss_db * held_s
        self.outage_s += held_s * (loss_db > OUTAGE_DB)

    @property
    def loss_db(self) -> float:
        return self.lost_db_s / self.seconds if self.seconds else math.nan

    @property
    def outage_share(self) -> float:
        """The share of time more than 3 dB down."""
        return self.outage_s / self.seconds if self.seconds else math.nan


class Scene(ABC):
    """Starts at time 0. What happens depends on `seed` and the time alone, never on when it is read."""

    def __init__(self, motion: MotionSettings, seed: int) -> None:
        self.motion = motion
        self.time_s = 0.0
        self.blocked_db = 0.0
        self._gain_db = 0.0
        self._blockages = Blockages(motion, random_stream(seed, "blockages"))
        self._events = deque(sorted(motion.events, key=lambda event: event.at_s))

    def move_to(self, time_s: float) -> None:
        self.time_s = max(time_s, self.time_s)
        while self._events and self._events[0].at_s <= self.time_s:
            event = self._events.popleft()
            self._gain_db += event.gain_db
            self._blockages.block_until(event.at_s + event.blocked_for_s)
            self._happen(event)
        self.blocked_db = self._blockages.loss_db(self.time_s)

    def loss_db(self, pattern: Pattern) -> float:
        """How far `pattern` now lies below the codebook's best. A free pattern may be above it."""
        return self.true_dbm(self.best_pattern()) - self.true_dbm(pattern)

    @abstractmethod
    def best_pattern(self) -> int: ...

    @abstractmethod
    def true_dbm(self, pattern: Pattern) -> float: ...

    @abstractmethod
    def read_dbm(self, pattern: Pattern) -> float:
        """What a meter shows now."""

    @abstractmethod
    def _happen(self, event: EventSettings) -> None: ...

    def _row(self, rows: int) -> int:
        """The row of a replay that is in force: each lasts up to and including its end, and all repeat."""
        return max(math.ceil(self.time_s / self.motion.row_s - 1e-6) - 1, 0) % rows


@dataclass(frozen=True, eq=False)
class _Stretch:
    """The channels of n moments, which cost little more than one, and the codebook's `fields` (n, C)."""

    rows: dict[Hashable, int]
    blocked_db: float
    channels: Channels
    fields: Complexes
    best: list[int]


class _ChannelScene(Scene):
    """Any pattern can be read through the channel of the moment, with the flaws and noise of `link`."""

    def __init__(
        self, link: SimulatedLink, codebook: States, motion: MotionSettings, seed: int, reference: float
    ) -> None:
        super().__init__(motion, seed)
        self._link, self._codebook = link, codebook
        self._noise_rng, self._flaw_rng = random_stream(seed, "noise"), random_stream(seed, "flaws")
        self._noise_deviation = noise_amplitude(link.radio, reference) / math.sqrt(2)
        self._elements = np.arange(link.panel.elements)
        every_state = np.arange(len(link.panel.states))[:, None].repeat(link.panel.elements, axis=1)
        self._reflection = link.reflection(every_state.astype(np.uint8)).astype(np.complex64)
        self._codebook_reflection = self._reflection[codebook, self._elements]
        self._next_to_die = self._flaw_rng.permutation(link.panel.elements)
        self._stretch: _Stretch | None = None

    @abstractmethod
    def _stretch_from_now(self) -> tuple[Channels, Iterable[Hashable]]:
        """The channel now and perhaps some later ones, and the `_moment` of each."""

    @abstractmethod
    def _moment(self) -> Hashable:
        """Equal while only an event or a blockage could have changed the channel."""

    def _happen(self, event: EventSettings) -> None:
        dying, self._next_to_die = np.split(
            self._next_to_die, [round(event.dead_share * len(self._elements))]
        )
        stuck_in = self._flaw_rng.integers(len(self._reflection), size=len(dying))
        self._reflection[:, dying] = self._reflection[stuck_in, dying]
        self._codebook_reflection, self._stretch = self._reflection[self._codebook, self._elements], None

    def _now(self) -> tuple[_Stretch, int]:
        stretch, moment = self._stretch, self._moment()
        if stretch is None or stretch.blocked_db != self.blocked_db or moment not in stretch.rows:
            channels, moments = self._stretch_from_now()
            fields = channels.fields(self._codebook_reflection)
            rows, best = {each: row for row, each in enumerate(moments)}, np.abs(fields).argmax(axis=1)
            stretch = self._stretch = _Stretch(rows, self.blocked_db, channels, fields, best.tolist())
        return stretch, stretch.rows[moment]

    def _field(self, pattern: Pattern) -> complex:
        stretch, row = self._now()
        if isinstance(pattern, np.ndarray):
            return complex(stretch.channels.fields(self._reflection[pattern, self._elements][None])[row, 0])
        return complex(stretch.fields[row, pattern])

    def _dbm(self, field: complex) -> float:
        return 20 * math.log10(max(abs(field), 1e-30)) + self._link.radio.transmit_power_dbm + self._gain_db

    def best_pattern(self) -> int:
        stretch, row = self._now()
        return stretch.best[row]

    def true_dbm(self, pattern: Pattern) -> float:
        return self._dbm(self._field(pattern))

    def read_dbm(self, pattern: Pattern) -> float:
        return self._dbm(self._field(pattern) + complex(*self._noise_rng.normal(0, self._noise_deviation, 2)))


class SimulatedScene(_ChannelScene):
    """A receiver that walks through one draw of the link's room. Scatterers move with the transmitter."""

    def __init__(self, link: SimulatedLink, codebook: States, motion: MotionSettings, seed: int) -> None:
        super().__init__(link, codebook, motion, seed, link.reference_amplitude)
        self._seed, self._room_rng = seed, random_stream(seed, "room")
        self._walk = Walk(motion, link.radio, random_stream(seed, "walk"))
        self._own_channel = own_channel(link.radio.channel) if link.radio.channel else None
        room = link.room or RoomSettings()
        if levels_db := [level for level in (room.direct_db, link.leakage_db) if level is not None]:
            together_db = 10 * math.log10(sum(10 ** (level / 10) for level in levels_db))
            room = room.model_copy(update={"direct_db": together_db})
        self._room = Rooms.draw(room, link.radio, link.panel, 1, self._room_rng)
        self._place_transmitter(link.transmitter_azimuth_deg)

    @property
    def receiver(self) -> Floats:
        """Its azimuth and elevation in degrees, and its distance in metres."""
        return receivers_at(self._walk.points(np.array([self.time_s]))[0])

    def _place_transmitter(self, azimuth_deg: float) -> None:
        self._azimuth_deg, self._antennas = azimuth_deg, self._room.antenna_points(azimuth_deg)
        self._h = self._room.incoming(azimuth_deg, self._room_rng)

    def _happen(self, event: EventSettings) -> None:
        super()._happen(event)
        if event.transmitter_moves_deg:
            self._place_transmitter(self._azimuth_deg + event.transmitter_moves_deg)

    def _moment(self) -> float:
        return min(self.time_s, self._walk.arrives_s(self.time_s))

    def _stretch_from_now(self) -> tuple[Channels, list[float]]:
        times_s, reading_s = [self._moment()], self.motion.reading_s
        if self._own_channel:  # With the same random numbers each time, only the position changes.
            link, rng = self._link, random_stream(self._seed, "own channel")
            drawn = self._own_channel(link.radio, link.panel, self._azimuth_deg, self.receiver[None], rng)
            return Channels(drawn.h, drawn.g * 10 ** (-self.blocked_db / 20), drawn.direct), times_s
        if (slot := round(times_s[0] / reading_s)) * reading_s == times_s[0]:  # Later readings are known too.
            later_s = np.arange(slot + 1, slot + _VALUES_AHEAD // max(self._h.size, 256)) * reading_s
            times_s += later_s[later_s < self._walk.arrives_s(self.time_s)].tolist()
        points = self._walk.points(np.array(times_s))
        return self._room.channels(self._h, self._antennas, points, self.blocked_db), times_s


class ReplayedChannels(_ChannelScene):
    """Recorded or ray-traced `channels`, row by row. Noise is scaled to their mean aligned power."""

    def __init__(
        self, link: SimulatedLink, codebook: States, motion: MotionSettings, seed: int, channels: Channels
    ) -> None:
        aligned = channels.aligned_amplitudes()
        super().__init__(link, codebook, motion, seed, float(np.sqrt(np.mean(aligned**2))))
        self._channels = channels

    def _moment(self) -> int:
        return self._row(len(self._channels.g))

    def _stretch_from_now(self) -> tuple[Channels, list[int]]:
        now = self._channels.take(np.s_[(row := self._moment()) : row + 1,])
        return Channels(now.h, now.g * 10 ** (-self.blocked_db / 20), now.direct), [row]


class ReplayedSweeps(Scene):
    """Measured sweeps (n, C), row by row. A reading is also the truth. `codebook` tells states apart."""

    def __init__(
        self, sweeps_dbm: Floats, codebook: States | None, motion: MotionSettings, seed: int
    ) -> None:
        if any(event.dead_share for event in motion.events):
            raise InputError("elements cannot die in a replay of sweeps; replay channels, or simulate")
        super().__init__(motion, seed)
        self._sweeps_dbm = sweeps_dbm
        self._columns = {} if codebook is None else {row.tobytes(): at for at, row in enumerate(codebook)}

    def _happen(self, event: EventSettings) -> None:
        """Only the gain and blockages can change a recording."""

    def best_pattern(self) -> int:
        return int(self._sweeps_dbm[self._row(len(self._sweeps_dbm))].argmax())

    def true_dbm(self, pattern: Pattern) -> float:
        column = self._columns.get(pattern.tobytes()) if isinstance(pattern, np.ndarray) else pattern
        if column is None:
            raise InputError("a replay of sweeps holds only the codebook's patterns")
        recorded_dbm = self._sweeps_dbm[self._row(len(self._sweeps_dbm)), column]
        return float(recorded_dbm) + self._gain_db - self.blocked_db

    def read_dbm(self, pattern: Pattern) -> float:
        return self.true_dbm(pattern)
