"""Training, comparing and scoring from a notebook, and a finished run's results."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .fleet import evaluation
from .fleet.run import run as run_fleet
from .fleet.run_folder import output_folder
from .fleet.scenario import Scenario
from .fleet.scenario_files import ScenarioSource, load_scenario, scenario_name
from .fleet.studies.compare import Findings
from .fleet.studies.compare import compare as run_comparison
from .fleet.studies.comparison import plan_comparison
from .models.runtime import MAX_MODEL_BYTES, Classifier
from .ps.algorithm import Algorithm
from .ps.training import Observer
from .reports.pages import Section
from .reports.plots import Plottable
from .reports.run_report import run_sections
from .reports.summary_text import closing_lines
from .support.errors import InputError, suggestion
from .support.files import read_bytes

_MAX_RESULT_BYTES = 2_000_000_000
type Code = str | Callable[..., Any]
"""A built-in name, `FILE.py:NAME`, or the class or function itself."""


class Run(Plottable, Mapping[str, Any]):
    """A finished run. `run[key]` is short for `run.summary[key]`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path / "summary.json").is_file():
            unfinished = (path / "scenario.toml").is_file()
            raise InputError(f"{path} holds no finished run" + "; resume it first" * unfinished)
        self.summary: dict[str, Any] = self._read("summary.json", json.loads)
        """The content of summary.json."""

    def __getitem__(self, key: str) -> Any:
        return self.summary[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.summary)

    def __len__(self) -> int:
        return len(self.summary)

    def __repr__(self) -> str:
        return "\n".join([f"Run in {self.path}", *closing_lines(self.summary)])

    @cached_property
    def scenario(self) -> Scenario:
        """Every value that was in force."""
        return load_scenario(self.path / "scenario.toml")

    @cached_property
    def rounds(self) -> list[dict[str, Any]]:
        """The lines of metrics.jsonl."""
        return self._read("metrics.jsonl", lambda content: list(map(json.loads, content.splitlines())))

    @property
    def curves(self) -> list[dict[str, Any]]:
        """A flat record for each site at each test of the global model, as `pandas.DataFrame` takes them."""
        last = {site["name"]: site["global"] for site in self["sites"]}
        tests = [*self.rounds, self.summary | {"round": self["rounds"], "tests": last}]
        costs = "round", "exchanges", "bytes_up", "bytes_down"
        return [
            {key: record[key] for key in costs} | {"site": site} | score
            for record in tests
            for site, score in record.get("tests", {}).items()
        ]

    @property
    def scores(self) -> list[dict[str, Any]]:
        """A flat record for each site and way of choosing: its own `model`, `global`, and each baseline."""
        return [
            {"site": site["name"], "method": method} | {key: score[key] for key in site["global"]}
            for site in self["sites"]
            for method, score in ({"model": site, "global": site["global"]} | site["baselines"]).items()
        ]

    def model_path(self, site: str | None = None) -> Path:
        """The ONNX file of `site`, or else the fleet's."""
        if site is not None and site not in (names := [each["name"] for each in self["sites"]]):
            raise InputError(f"the run has no model for {site!r}; {suggestion(site, names)}")
        return self.path / "model.onnx" if site is None else self.path / "sites" / f"{site}.onnx"

    def model(self, site: str | None = None) -> Classifier:
        """The model of `site`, or else the fleet's, ready to run."""
        return Classifier.load(self.model_path(site))

    @cached_property
    def sections(self) -> Sequence[Section]:  # type: ignore[override]
        def model_of(site: str) -> bytes:
            return read_bytes(self.model_path(site), MAX_MODEL_BYTES)

        scenario = self.scenario
        return run_sections(scenario.as_tables(), self.summary, self.rounds, model_of, scenario.drawing_of)

    def _read[Parsed](self, name: str, parse: Callable[[bytes], Parsed]) -> Parsed:
        try:
            return parse(read_bytes(self.path / name, _MAX_RESULT_BYTES))
        except ValueError as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from error


def load_run(path: Path | str) -> Run:
    """The run in the folder `path`, from `run` or `serve`."""
    return Run(Path(path))


def run(
    scenario: ScenarioSource = "four-surfaces",
    out: Path | str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    algorithm: Code | None = None,
    strategies: Sequence[Code] | None = None,
    channel: Code | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    processes: int | None = None,
    resume: bool = False,
    cluster: str | None = None,
    observer: Observer | None = None,
) -> Run:
    """Train, export and test a fleet into `out`, by default a new folder under runs/.

    `changes` sets any of the scenario's keys, as in `{"training.step": 0.1}`.

    `algorithm`, `strategies` and `channel` take a name, `FILE.py:NAME`, or the class or function itself. The
    other arguments are the options of `risfleet run`.
    """
    if resume and out is None:
        raise InputError("to resume, give the run's folder as `out`")
    keys = {"training.algorithm": algorithm, "training.rounds": rounds, "seed": seed}
    chosen = load_scenario(
        scenario, _with(changes, keys | {"evaluation.strategies": strategies, "radio.channel": channel})
    )
    with output_folder(out, scenario_name(scenario)) as folder:
        run_fleet(chosen, folder, processes=processes, resume=resume, cluster=cluster, observer=observer)
    return Run(folder)


def compare(
    scenario: ScenarioSource = "four-surfaces",
    out: Path | str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    algorithms: Sequence[str | type[Algorithm]] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 5,
    targets: Sequence[float] = (),
    channel: Code | None = None,
    rounds: int | None = None,
    processes: int | None = None,
) -> Findings:
    """Run `algorithms` at every combination of `vary`, for `seeds` seeds each. Runs in `out` are kept."""
    changes = _with(changes, {"radio.channel": channel, "training.rounds": rounds})
    plan = plan_comparison(scenario, changes, algorithms=algorithms, vary=vary, seeds=seeds, targets=targets)
    with output_folder(out, f"{plan.name}-comparison") as folder:
        return run_comparison(plan, folder, processes=processes)


def evaluate(
    model: Classifier | Path | str,
    scenario: ScenarioSource,
    site: str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    strategies: Sequence[Code] | None = None,
) -> dict[str, Any]:
    """A model's figures on a site's test samples, with `baselines` and among them any `strategies`."""
    return evaluation.evaluate(
        model, load_scenario(scenario, _with(changes, {"evaluation.strategies": strategies})), site
    )


def _with(changes: Mapping[str, Any] | None, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {**(changes or {}), **{key: value for key, value in keys.items() if value is not None}}
