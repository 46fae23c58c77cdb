"""Arguments that several commands share, and the scenario that they describe."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from ..fleet.scenario import Scenario

DEFAULT_SCENARIO = "four-surfaces"
SCENARIO_HELP = (
    "A TOML file, or a built-in: four-surfaces, beams, atrium, campus, odd-sites, city, bench, secure-uplink."
)

ScenarioArgument = Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO_HELP)]
Site = Annotated[str, typer.Option(metavar="NAME", help="The site's name in the scenario.")]
Algorithm = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="fgdra-smooth, fgdra, drfa, fedavg, fedprox, scaffold or FILE.py:CLASS."
    ),
]
Recipe = Annotated[str | None, typer.Option(metavar="NAME", help="tuned or published.")]
Rounds = Annotated[int | None, typer.Option(metavar="K", help="Rounds of training.")]
Seed = Annotated[int | None, typer.Option(metavar="S", help="The same seed gives the same result.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value, as in training.step=0.1."),
]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint in --out.")]
Cluster = Annotated[str | None, typer.Option(metavar="URL", help="Use the Dask cluster with this scheduler.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON only.")]


def chosen_scenario(
    scenario: str | Path,
    assignments: list[str] | None,
    seed: int | None = None,
    **training: Any,
) -> Scenario:
    from ..fleet.scenario_files import load_scenario

    return load_scenario(scenario, chosen_changes(assignments, seed, **training))


def chosen_changes(assignments: list[str] | None, seed: int | None, **training: Any) -> dict[str, Any]:
    """The command line's changes to a scenario. `training` holds options named as its keys."""
    from ..fleet.overrides import parse_assignments

    options = {"seed": seed} | {f"training.{key}": value for key, value in training.items()}
    given = {key: value for key, value in options.items() if value is not None}
    return parse_assignments(assignments or []) | given


Port = Annotated[
    str,
    typer.Option("--port", metavar="PORT", help="/dev/ttyUSB0, COM5, socket://HOST:N or rfc2217://HOST:N."),
]
Driver = Annotated[str, typer.Option(metavar="NAME", help="opensourceris, openris, smp, or FILE.py:CLASS.")]
Baud = Annotated[
    int | None, typer.Option(min=300, max=12_000_000, help="The line's speed, if not the driver's own.")
]
RotationDeg = Annotated[int, typer.Option(help="The board is turned clockwise: 90, 180 or 270.")]
Mirrored = Annotated[bool, typer.Option("--mirrored", help="It counts columns from the right.")]
RealSite = Annotated[str | None, typer.Option(metavar="NAME", help="Needed if several sites have hardware.")]
BenchScenario = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file; `risfleet init bench` prints one.")
]
OutFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="For the report; by default a new folder under runs/.")
]
