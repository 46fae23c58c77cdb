"""Train, flash and test controllers for reconfigurable intelligent surfaces.

These names are all that a notebook needs. Each is imported on first use, so `import risfleet` is quick.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .benches import diagnose, flash, steer
    from .fleet.scenario import Scenario
    from .fleet.scenario_files import load_scenario
    from .hil.drivers import open_board
    from .models.runtime import Classifier
    from .operating import operate
    from .ps.algorithm import Algorithm
    from .radio.channel import Channels
    from .radio.sweeps import read_sweeps
    from .runs import Run, compare, evaluate, load_run, run
    from .steering.strategy import NOTHING, Patterns, Strategy
    from .support.errors import InputError, RisfleetError

    __version__: str

_NAMES_IN = {
    "benches": "diagnose flash steer",
    "fleet.scenario": "Scenario",
    "fleet.scenario_files": "load_scenario",
    "hil.drivers": "open_board",
    "models.runtime": "Classifier",
    "operating": "operate",
    "ps.algorithm": "Algorithm",
    "radio.channel": "Channels",
    "radio.sweeps": "read_sweeps",
    "runs": "Run compare evaluate load_run run",
    "steering.strategy": "NOTHING Patterns Strategy",
    "support.errors": "InputError RisfleetError",
}
__all__ = [
    "NOTHING",
    "Algorithm",
    "Channels",
    "Classifier",
    "InputError",
    "Patterns",
    "RisfleetError",
    "Run",
    "Scenario",
    "Strategy",
    "compare",
    "diagnose",
    "evaluate",
    "flash",
    "load_run",
    "load_scenario",
    "open_board",
    "operate",
    "read_sweeps",
    "run",
    "steer",
]


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    for module, names in _NAMES_IN.items():
        if name in names.split():
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
