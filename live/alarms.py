"""What a site can tell of its own link from its readings alone. No I/O, and no truth of a simulation."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Self

from ..fleet.live_settings import LiveSettings

_BLOCK_S = 0.5
_USUAL_S = 60.0
_DIP_DB, _DIP_BLOCKS = 4.0, 4
_STEP_DB, _STEP_READINGS, _STEP_HOLDS_S = 4.0, 8, 10.0
_UNSETTLED_S, _UNSETTLED_SHARE, _BLOCKED_DB = 20.0, 0.5, 6.0
_NO_BEAM_SHARE, _NO_BEAM_WAITS = 0.85, 3
"""After any lasting drop, a tracker looks for a better beam for a while. That is no lost link."""
_FROZEN_READINGS = 300
_WORSE_DB, _WORSE_DIP_SHARE = 4.0, 0.15


@dataclass(frozen=True, slots=True)
class Block:
    """Half a second of readings."""

    end_s: float
    top_dbm: float
    mean_dbm: float
    dip_share: float
    """Of readings far below both the usual level and the best of the last two seconds."""
    search_share: float


@dataclass(frozen=True)
class Service:
    """How well a link was held over a while."""

    level_dbm: float
    dip_share: float

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self | None:
        if not blocks:
            return None
        return cls(median(each.mean_dbm for each in blocks), fmean(each.dip_share for each in blocks))

    def worse_than(self, before: Service | None, slack: float = 1.0) -> str | None:
        """In which way, if by more than a walk and a blockage explain. `slack` multiplies that margin."""
        before = before or Service(-math.inf, 0.0)
        if self.dip_share > before.dip_share + slack * _WORSE_DIP_SHARE:
            return f"the link dipped {self.dip_share:.0%} of the time, against {before.dip_share:.0%} before"
        if self.level_dbm < before.level_dbm - slack * _WORSE_DB:
            return f"the link was {before.level_dbm - self.level_dbm:.1f} dB weaker than before"
        return None


class LinkWatch:
    """Is told each of the tracker's readings. A finding is a text, or None while all is well."""

    def __init__(self, settings: LiveSettings) -> None:
        self.lost: str | None = None
        self.frozen: str | None = None
        self._settings = settings
        kept_s = max(_USUAL_S, settings.probation_s, 2 * settings.lost_after_s)
        self._blocks: deque[Block] = deque(maxlen=math.ceil(kept_s / _BLOCK_S))
        self._tops_dbm: deque[float] = deque(maxlen=round(_USUAL_S / _BLOCK_S))
        self._searched: deque[tuple[float, float]] = deque()
        self._open: list[tuple[float, bool]] = []
        self._began_s = self._up_s = self._settled_s = 0.0
        self._last_dbm: deque[float] = deque(maxlen=2 * _STEP_READINGS)
        self._same_readings = 0
        self._step: tuple[float, float] | None = None
        """When the level last fell at once, and from what."""
        self._change: str | None = None

    def add(self, time_s: float, power_dbm: float, is_searching: bool) -> None:
        is_same = bool(self._last_dbm) and power_dbm == self._last_dbm[-1]
        self._same_readings = self._same_readings + is_searching if is_same else 0
        is_frozen = self._same_readings >= _FROZEN_READINGS
        self.frozen = f"it shows {power_dbm:.2f} dBm whatever the pattern" if is_frozen else None
        self._last_dbm.append(power_dbm)
        self._look_for_step(time_s)
        self._open.append((power_dbm, is_searching))
        if time_s - self._began_s >= _BLOCK_S:
            self._close_block(time_s)

    def take_change(self) -> str | None:
        """Why the room seems to have changed since this was last asked."""
        change, self._change = self._change, None
        return change

    def service(self, since_s: float) -> Service | None:
        return Service.of([block for block in self._blocks if block.end_s > since_s])

    def _close_block(self, time_s: float) -> None:
        powers_dbm, searching = zip(*self._open, strict=True)
        earlier = (self._blocks[-back] for back in range(1, min(_DIP_BLOCKS, len(self._blocks)) + 1))
        usual_dbm = median(self._tops_dbm or [max(powers_dbm)])
        dip_dbm = min(max([*powers_dbm, *(each.top_dbm for each in earlier)]), usual_dbm) - _DIP_DB
        dip_share = fmean(power_dbm < dip_dbm for power_dbm in powers_dbm)
        block = Block(time_s, max(powers_dbm), fmean(powers_dbm), dip_share, fmean(searching))
        self._blocks.append(block)
        self._open, self._began_s = [], time_s
        below_db = usual_dbm - block.top_dbm
        self._check_link(block, below_db)
        self._check_step(block)
        self._check_settled(block, below_db)

    def _check_link(self, block: Block, below_db: float) -> None:
        """The usual level learns nothing while the link is down, so a loss never becomes usual."""
        # One lucky reading of noise must not end the alarm.
        is_weak = below_db >= self._settings.lost_db / (2 if self.lost else 1)
        if not is_weak and block.search_share < _NO_BEAM_SHARE:
            self._tops_dbm.append(block.top_dbm)
            self._up_s, self.lost = block.end_s, None
        elif (
            block.end_s - self._up_s >= self._settings.lost_after_s * (1 if is_weak else _NO_BEAM_WAITS)
            and not self.lost
        ):
            weak = f"the best pattern is {below_db:.0f} dB below the usual level"
            self.lost = weak if is_weak else "no pattern stands out; check the transmitter and the meter"

    def _look_for_step(self, time_s: float) -> None:
        if self._step or len(self._last_dbm) < 2 * _STEP_READINGS:
            return
        last_dbm = list(self._last_dbm)
        before_dbm, floor_dbm = last_dbm[:_STEP_READINGS], max(last_dbm[_STEP_READINGS:]) + _STEP_DB
        if max(before_dbm) >= floor_dbm and median(before_dbm) >= floor_dbm and self._tops_dbm:
            # Near its mirror direction a surface is far stronger than usual. Leaving that spot is no fall.
            self._step = time_s, min(median(before_dbm), median(self._tops_dbm))

    def _check_step(self, block: Block) -> None:
        """Walking changes the level slowly, and a blockage ends. Dead elements do neither."""
        if self._step is None or block.end_s < self._step[0] + _BLOCK_S:
            return
        fell_s, from_dbm = self._step
        if not _STEP_DB - 1 < from_dbm - block.top_dbm < self._settings.lost_db:
            self._step = None
        elif block.end_s - fell_s >= max(_STEP_HOLDS_S, self._settings.lost_after_s):
            self._step = None
            self._change = f"the level fell by {from_dbm - block.top_dbm:.0f} dB at once, and has stayed down"

    def _check_settled(self, block: Block, below_db: float) -> None:
        """Searching for a receiver that is blocked says nothing of the room."""
        searched = self._searched
        searched.append((block.end_s, block.search_share * (below_db < _BLOCKED_DB)))
        while searched[0][0] <= block.end_s - _UNSETTLED_S:
            searched.popleft()
        share = sum(each for _, each in searched) / len(searched)
        if self.lost or self.frozen:
            self._settled_s = block.end_s
        elif block.end_s - self._settled_s >= _UNSETTLED_S and share > _UNSETTLED_SHARE:
            self._settled_s = block.end_s
            self._change = f"readings fit so badly that the site searches {share:.0%} of the time"
