"""Tests a site's boards, and then its surface by radio against a stored baseline."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...controller.settings import Site
from ...hil.bench import Bench
from ...hil.board_checks import check_board
from ...hil.radio_checks import TOLERANCE_DB, Baseline, RadioChecks
from ...hil.readings import Meter, Surface
from ...support.checks import CheckResult, run_checks
from ...support.errors import HardwareError
from ...support.files import check_output
from ..scenario_files import scenario_path
from .diagnosis import diagnosis_strategy, writable
from .hardware import pattern_kept

type Show = Callable[[CheckResult], None]


def baseline_path(scenario: str | Path, site: Site) -> Path:
    """Beside the scenario's file, or here for a built-in one."""
    folder = scenario_path(scenario).parent
    return (Path() if folder == scenario_path("bench").parent else folder) / f"{site.name}.baseline.json"


class RadioTest:
    """Holds `site` to the baseline at `path` or, with `save`, stores one there if the checks pass.

    Making one reads the baseline, and touches no hardware.
    """

    def __init__(
        self,
        site: Site,
        path: Path,
        *,
        save: bool = False,
        tolerance_db: float = TOLERANCE_DB,
        readings: int | None = None,
    ) -> None:
        self._path, self._tolerance_db = writable(path) if save else path, tolerance_db
        if save:
            check_output(path, "a baseline", lambda: b'"separation":' in path.read_bytes())
        command = "risfleet hil test SCENARIO --save-baseline"
        self.baseline = None if save else Baseline.read(path, site.panel, command)
        # A bench that needed more readings for its baseline needs them each time.
        self._strategy = diagnosis_strategy(
            site, readings or (self.baseline.readings if self.baseline else None)
        )

    def by_radio(
        self,
        surface: Surface,
        meter: Meter,
        show: Show = lambda _: None,
        conditions: dict[str, Any] | None = None,
    ) -> list[CheckResult]:
        checks = RadioChecks(self._strategy, surface, meter, self.baseline, self._tolerance_db)
        results = run_checks(checks.in_order, show)
        if self.baseline is None and all(result.outcome == "passed" for result in results):
            checks.as_baseline(conditions or {}).write(self._path)
            show(saved := CheckResult("baseline", "passed", f"saved as {self._path}"))
            results.append(saved)
        return results

    def run(
        self, bench: Bench, max_latency_ms: float, show: Show, conditions: dict[str, Any]
    ) -> list[CheckResult]:
        """Each board's own checks and then, if they pass, those by radio. The pattern is put back."""
        results: list[CheckResult] = []
        boards = bench.surface.boards
        for number, board in enumerate(boards, 1):

            def note(result: CheckResult, tile: str = f"tile {number} " * (len(boards) > 1)) -> None:
                results.append(replace(result, name=tile + result.name))
                show(results[-1])

            check_board(board, max_latency_ms, note)
        if any(result.outcome == "failed" for result in results):
            show(skipped := CheckResult("radio", "skipped", "a board has failed its own checks"))
            return [*results, skipped]
        try:
            with pattern_kept(bench):
                results += self.by_radio(bench, bench, show, conditions)
        except HardwareError as error:
            show(lost := CheckResult("restore after radio", "failed", str(error)))
            results.append(lost)
        return results
