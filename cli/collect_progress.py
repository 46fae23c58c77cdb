"""Shows how a recording goes, and asks for the receiver to be moved."""

import sys

from ..hil.recording import Estimate, Watcher
from ..hil.sweep_log import Position, Sweep
from .progress import Display


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


class CollectProgress(Watcher):
    """A bar on a terminal, and a line for each sweep. With `ask`, each sweep waits for Enter."""

    def __init__(self, ask: bool) -> None:
        self.saved_sweeps = 0
        self.drifted: list[int] = []
        self._ask = ask
        self._display = Display()
        self._bar_sweeps: int | None = None
        self._total = ""

    def preparing(self) -> None:
        self._display.say("Choosing the patterns and testing the bench; keep the receiver still.")

    def starting(self, estimate: Estimate) -> None:
        if estimate.contrast_db is not None:
            self._display.say(f"The bench is sound: patterns differ by up to {estimate.contrast_db:.1f} dB.")
        if estimate.earlier_sweeps:
            self._display.say(f"Resuming after {estimate.earlier_sweeps} finished sweeps.")
        text = f"A sweep is {estimate.readings_a_sweep} readings and takes about {duration(estimate.sweep_s)}"
        if (remaining := estimate.remaining_sweeps) is not None:
            text += f"; {remaining} will take about {duration(remaining * estimate.sweep_s)}, plus moving"
            self._total = f"/{estimate.earlier_sweeps + remaining}"
        self._display.say(f"{text}.")
        self._bar_sweeps = 1 if self._ask else remaining

    def ready_for(self, number: int, position: Position) -> bool:
        if self._ask:
            self.close()
            place = f" to {', '.join(f'{value:g}' for value in position)}" if position else ""
            self._display.say(f"Sweep {number}: move the receiver{place}, then press Enter (q ends).")
            answer = sys.stdin.readline()
            if not answer or answer.strip().lower() == "q":
                return False
        return True

    def read(self, done: int, total: int) -> None:
        if self._display.is_due:
            self._display.draw(
                "recording", done / total + (0 if self._ask else self.saved_sweeps), self._bar_sweeps
            )

    def retaking(self, sweep: Sweep) -> None:
        self._display.say(f"sweep {sweep.number}: drift of {sweep.drift_db:+.1f} dB; taking it again")

    def saved(self, sweep: Sweep) -> None:
        self.saved_sweeps += 1
        text = f"sweep {sweep.number}{self._total} saved: best {sweep.power_dbm.max():.1f} dBm"
        if sweep.drifted:
            self.drifted.append(sweep.number)
            text += f"; WARNING: drift of {sweep.drift_db:+.1f} dB again, so something moves or is warming up"
        self._display.say(text)

    def close(self) -> None:
        self._display.close()
