"""Flashing, steering and diagnosis from a notebook."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

from numpy.typing import ArrayLike

from .controller import steering
from .fleet.bench.diagnosis import SiteDiagnosis, diagnose_site
from .fleet.bench.hardware import Steered, bench_conditions, open_bench, pattern_kept, real_site, steer_bench
from .fleet.scenario_files import ScenarioSource, load_scenario
from .hil import flashing
from .hil.readings import Meter, Surface
from .models.conversion import Conversion, convert
from .models.runtime import Classifier
from .support.user_code import as_reference


def flash(
    model: Conversion | Path | str,
    port: str,
    *,
    calibration: Path | str | ArrayLike | None = None,
    baud: int | None = None,
) -> flashing.Flashed:
    """Quantise an ONNX MLP, and upload, try and confirm it. Other programs' models need `calibration`."""
    return flashing.flash(
        model if isinstance(model, Conversion) else convert(model, calibration), port, baud=baud
    )


@overload
def steer(model: Classifier, surface: Surface, meter: Meter, /) -> steering.Decision: ...
@overload
def steer(
    scenario: ScenarioSource,
    method: Classifier | Path | str | Callable[..., Any] = ...,
    /,
    *,
    site: str | None = ...,
) -> Steered: ...
def steer(first: Any, second: Any = "sweep", meter: Any = None, /, *, site: str | None = None) -> Any:
    """Find the best pattern for where the receiver is, and leave it set.

    `steer(scenario, method)` opens the site's board and meter. The method is a model or its ONNX file, the
    name of a search, or a `Strategy` class. `steer(model, surface, meter)` uses any objects that are open.
    """
    if meter is not None:
        return steering.steer(first, second, meter)
    is_file = isinstance(second, Path) or str(second).lower().endswith(".onnx")
    chosen, method = (
        real_site(load_scenario(first), site),
        Classifier.load(second) if is_file else as_reference(second),
    )
    with open_bench(chosen) as bench:
        return steer_bench(chosen, bench, method)


def diagnose(
    scenario: ScenarioSource, *, site: str | None = None, readings: int | None = None
) -> SiteDiagnosis:
    """Find a bench's dead elements by radio. It gives `dead`, `gains`, `passed` and `save_calibration`."""
    chosen = real_site(load_scenario(scenario), site)
    with open_bench(chosen) as bench, pattern_kept(bench):
        return diagnose_site(chosen, bench, bench, readings, bench_conditions(chosen, bench))
