"""`compare`: runs the trials that a folder lacks, in parallel, and writes the results."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...reports.case_results import CaseResult, default_targets
from ...reports.comparison import comparison_sections
from ...reports.pages import Section
from ...reports.plots import Plottable
from ...support.errors import InputError, RisfleetError
from ...support.files import only_writer
from ..limits import check_memory
from ..process_pool import check_processes, run_jobs
from .comparison import Case, Comparison
from .folder import ComparisonFolder
from .paper_report import paper_sections
from .trials import Figures, Trial, run_trial

type Report = Callable[[Sequence[CaseResult[Case]]], list[Section]]


@dataclass(frozen=True)
class Findings(Plottable):
    """What a comparison found. A result's `estimate("worst_accuracy")` gives that figure over the seeds."""

    results: list[CaseResult[Case]]
    """One for each of the comparison's cases."""
    sections: list[Section]
    """The tables and charts of report.html."""

    @property
    def curves(self) -> list[dict[str, Any]]:
        """A record for each test of each run's global model, as `pandas.DataFrame` takes them."""
        return [
            {"algorithm": result.case.algorithm, **result.case.setting, "seed": run["seed"], **point}
            for result in self.results
            for run in result.runs
            for point in run["curve"]
        ]


def compare(
    comparison: Comparison,
    out: Path | str,
    *,
    executor: Executor | None = None,
    processes: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    report: Report | None = None,
) -> Findings:
    """Run `comparison`, and write its CSV files, plots and report into `out`.

    Trials that `out` already holds are not run again. The others go to `executor`, or else to `processes`
    on this machine. A trial that fails, as when training diverges, stops no other: see
    `CaseResult.failures`. `on_progress` is given the number of trials done, and of all. `report`
    makes tables and charts in place of the usual ones.
    """
    check_processes(processes)
    trials = {trial.key: trial for case in comparison.cases for trial in case.trials}
    for trial in () if executor else trials.values():
        check_memory(trial.scenario)
    with only_writer(Path(out)):
        return _compare(
            comparison, trials, ComparisonFolder(Path(out), trials), executor, processes, on_progress, report
        )


def _compare(
    comparison: Comparison,
    trials: dict[str, Trial],
    folder: ComparisonFolder,
    executor: Executor | None,
    processes: int | None,
    on_progress: Callable[[int, int], None] | None,
    report: Report | None,
) -> Findings:
    runs = {key: figures for key in trials if (figures := folder.load(key))}
    failures: dict[str, str] = {}

    def tell_progress() -> None:
        if on_progress:
            on_progress(len(runs) + len(failures), len(trials))

    if missing := [trial for key, trial in trials.items() if key not in runs]:
        with run_jobs(_figures_or_failure, missing, processes, executor) as finished:
            tell_progress()
            for trial, result in finished:
                if isinstance(result, str):
                    failures[trial.key] = result
                else:
                    runs[trial.key] = result
                    folder.save(trial.key, result)
                tell_progress()

    results = [
        CaseResult(
            case,
            [runs[trial.key] for trial in case.trials if trial.key in runs],
            {trial.scenario.seed: failures[trial.key] for trial in case.trials if trial.key in failures},
        )
        for case in comparison.cases
    ]
    targets = comparison.targets or default_targets(results)
    usual = paper_sections if comparison.paper else comparison_sections
    sections = report(results) if report else usual(results, targets)
    if failed := [
        f"{each.case.name}, seed {seed}: {why}" for each in results for seed, why in each.failures.items()
    ]:
        sections.insert(0, Section("Runs that failed", failed[:20], []))
    folder.write_results(comparison, results, targets, sections)
    return Findings(results, sections)


def _figures_or_failure(trial: Trial) -> Figures | str:
    """The figures, or why this trial alone failed. Bad input ends the comparison."""
    try:
        return run_trial(trial)
    except InputError:
        raise
    except RisfleetError as error:
        return str(error)
