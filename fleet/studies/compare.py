"""`compare`: runs the trials that a folder lacks, in parallel, and writes the results."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...support.errors import InputError, RisfleetError
from ..limits import check_memory
from ..reports.pages import Section
from ..workers import follow_launcher, interrupts_held, start_method
from .case_results import CaseResult, default_targets
from .comparison import Comparison
from .folder import ComparisonFolder
from .paper_report import paper_sections
from .report import comparison_sections
from .trials import Figures, Trial, run_trial


@dataclass(frozen=True)
class Findings:
    results: list[CaseResult]
    """One for each of the comparison's cases."""
    sections: list[Section]
    """The tables and charts of report.html."""


def compare(
    comparison: Comparison,
    out: Path | str,
    *,
    executor: Executor | None = None,
    processes: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Findings:
    """Run `comparison`, and write its CSV files, plots and report into `out`.

    Trials that `out` already holds are not run again. The others go to `executor`, or else to `processes`
    on this machine; a script must then call this under `if __name__ == "__main__":`. A trial that fails,
    as when training diverges, stops no other: see `CaseResult.failures`. `on_progress` is given the number
    of trials done, and of all.
    """
    if processes is not None and processes < 1:
        raise InputError("processes must be at least 1")
    trials = {trial.key: trial for case in comparison.cases for trial in case.trials}
    for trial in () if executor else trials.values():
        check_memory(trial.scenario)
    folder = ComparisonFolder(Path(out), trials)
    runs = {key: figures for key in trials if (figures := folder.load(key))}
    failures: dict[str, str] = {}

    def tell_progress() -> None:
        if on_progress:
            on_progress(len(runs) + len(failures), len(trials))

    if missing := {key: trial for key, trial in trials.items() if key not in runs}:
        with _submitted(missing, executor, processes) as keys:
            tell_progress()
            for future in as_completed(keys):
                key = keys[future]
                if isinstance(result := _result_of(future), str):
                    failures[key] = result
                else:
                    folder.save(key, runs.setdefault(key, result))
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
    sections = (paper_sections if comparison.paper else comparison_sections)(results, targets)
    if failed := [
        f"{each.case.name}, seed {seed}: {why}" for each in results for seed, why in each.failures.items()
    ]:
        sections.insert(0, Section("Runs that failed", failed[:20], []))
    folder.write_results(comparison, results, targets, sections)
    return Findings(results, sections)


def _result_of(future: Future[Figures]) -> Figures | str:
    """The figures, or why this trial alone failed. Bad input and lost workers end the comparison."""
    try:
        return future.result()
    except InputError:
        raise
    except RisfleetError as error:
        return str(error)
    except (BrokenExecutor, MemoryError) as error:
        raise RisfleetError(
            "a worker was killed or ran out of memory; run it again to go on, with fewer --processes"
        ) from error


@contextmanager
def _submitted(
    trials: Mapping[str, Trial], executor: Executor | None, processes: int | None
) -> Iterator[dict[Future[Figures], str]]:
    """The key of each future. However the block ends, no work is left behind."""
    others = set(multiprocessing.active_children())
    pool = executor or ProcessPoolExecutor(
        min(processes or os.cpu_count() or 1, len(trials)),
        multiprocessing.get_context(start_method()),
        initializer=follow_launcher,
    )
    keys: dict[Future[Figures], str] = {}
    try:
        with interrupts_held():  # A local pool starts its workers here.
            for key, trial in trials.items():
                keys[pool.submit(run_trial, trial)] = key
        yield keys
    finally:
        if executor:
            for future in keys:
                future.cancel()
        else:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            pool.shutdown()
