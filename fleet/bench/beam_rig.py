"""Measures beams on a site's bench, with the positioner and the transmitter that the user names."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ...controller.settings import Site
from ...data.cells import number
from ...hil.beam_scan import Scan, angle_range
from ...hil.meters import ScpiMeter
from ...hil.positioners import filled_in, open_positioner
from ...hil.readings import Meter
from ...radio.cut_tables import MAX_FREQUENCIES, MeasuredBeam, beams_csv
from ...support.errors import InputError, Interrupted
from ...support.files import write_atomically
from .beam_patterns import drawn_at, site_pattern
from .hardware import bench_conditions, open_bench, pattern_kept


@dataclass(frozen=True)
class Rig:
    """The options of `hil pattern` that say how to move and tune, as the user wrote them."""

    angles: str
    positioner: str | None = None
    move: str | None = None
    pause_s: float = 0.0
    readings: int = 4
    ghz: str | None = None
    tune: str | None = None
    source: str | None = None
    source_tune: str | None = None

    def measure(
        self, site: Site, names: Sequence[str], table: Path, progress: Callable[[int, int], None]
    ) -> tuple[list[MeasuredBeam], dict[str, Any]]:
        """The beams of the patterns `names`, and the bench's conditions. `table` gets each finished angle."""
        if self.positioner is None and not self.pause_s:
            raise InputError("give a --positioner, or --pause-s to move by hand, or a recorded --table")
        if (self.move and not self.positioner) or (self.source_tune and not self.source):
            raise InputError("--move needs a --positioner to be sent to, and --source-tune a --source")
        if table.exists():
            raise InputError(f"{table} holds an earlier measurement; give another --out")
        patterns = {name: site_pattern(site, name)[0] for name in names}
        angles_deg, frequencies_hz = angle_range(self.angles), self._frequencies_hz(site)
        with open_bench(site) as bench, pattern_kept(bench), ExitStack() as stack:
            conditions, tune = bench_conditions(site, bench), None
            move: Callable[..., object] = partial(print, "move to", flush=True)
            if self.positioner:
                move = stack.enter_context(open_positioner(self.positioner, self.move))
            if self.ghz:
                tune = stack.enter_context(self._tuner(bench.meter, site.radio.frequency_hz))
            scan = Scan(angles_deg, move, frequencies_hz, tune, self.readings, self.pause_s)
            try:
                for done, beams in enumerate(scan.run(bench, bench, patterns), 1):
                    write_atomically(table, beams_csv(beams))
                    progress(done, len(angles_deg))
            except KeyboardInterrupt:
                raise Interrupted(f"stopped; any finished angles are in {table}") from None
        return beams, conditions

    def _frequencies_hz(self, site: Site) -> list[float]:
        if bool(self.ghz) != bool(self.tune or self.source):
            raise InputError(
                "--ghz goes with --source, which tunes the transmitter, and --tune, for the meter"
            )
        if not self.ghz:
            return [site.radio.frequency_hz]
        frequencies_hz = list(
            dict.fromkeys(round((number(part) or 0) * 1e9, 0) for part in self.ghz.split(","))
        )
        if min(frequencies_hz) <= 0 or len(frequencies_hz) > MAX_FREQUENCIES:
            raise InputError(
                f"--ghz {self.ghz:.80}: give up to {MAX_FREQUENCIES} frequencies, such as 5.3,5.5,5.7"
            )
        for frequency_hz in frequencies_hz if site.settings.surface else ():
            drawn_at(site, frequency_hz)  # It refuses one outside the surface's band, before any is measured.
        return frequencies_hz

    @contextmanager
    def _tuner(self, meter: Meter, home_hz: float) -> Iterator[Callable[[float], None]]:
        """Transmitter and meter go back to `home_hz` afterwards."""
        if self.tune and not isinstance(meter, ScpiMeter):
            raise InputError("--tune is for a SCPI meter; tune another kind in a --source function")
        with ExitStack() as stack:
            steps: list[Callable[[float], object]] = []
            if self.source:
                opened = open_positioner(self.source, self.source_tune, "--source", "--source-tune")
                steps.append(stack.enter_context(opened))
            if (command := self.tune) and isinstance(meter, ScpiMeter):
                steps.append(lambda hz: meter.instrument.send([filled_in(command, (hz,), "--tune"), "*OPC?"]))

            def tune(frequency_hz: float) -> None:
                for step in steps:
                    step(frequency_hz)

            stack.callback(tune, home_hz)
            yield tune
