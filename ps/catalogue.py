"""From `training.algorithm` to its class, on the server and on a controller."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.user_code import PassedCode, load_callable, short_reference
from .algorithm import Algorithm
from .drfa import Drfa
from .fedavg import FedAvg
from .fedprox import FedProx
from .fgdra import Fgdra
from .fgdra_smooth import FgdraSmooth
from .local_round import LocalRound
from .scaffold import Scaffold

ALGORITHMS: dict[str, type[Algorithm]] = {
    "fgdra-smooth": FgdraSmooth,
    "fgdra": Fgdra,
    "drfa": Drfa,
    "fedavg": FedAvg,
    "fedprox": FedProx,
    "scaffold": Scaffold,
}


def algorithm_class(reference: str) -> type[Algorithm]:
    found = ALGORITHMS.get(reference) or load_callable(reference)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(
            f"{short_reference(reference)} must be a subclass of risfleet.ps.algorithm.Algorithm"
        )
    return found


@dataclass(frozen=True)
class LocalHalf:
    """An algorithm's `train_locally`, and the label by which the two ends know that they have the same."""

    reference: str
    train: Callable[[LocalRound], Mapping[str, Floats] | None]
    label: str
    """A built-in name, a class's name, or where its file is known `CLASS@DIGEST`."""


def local_half(reference: str) -> LocalHalf | None:
    """None for an algorithm that takes plain gradient steps."""
    algorithm = algorithm_class(reference)
    owner = next((each for each in algorithm.__mro__ if "train_locally" in vars(each)), None)
    if owner is None:
        return None
    if not isinstance(vars(owner)["train_locally"], staticmethod | classmethod):
        raise InputError(
            f"{short_reference(reference)}: `train_locally` must be a @staticmethod, since controllers "
            "have no `self`; send it what it needs by round.train(numbers=..., vectors=...)"
        )
    train = algorithm.train_locally  # type: ignore[attr-defined]
    label = next((name for name, built_in in ALGORITHMS.items() if built_in is owner), None)
    if label is None:
        label = owner.__name__[:200]
        file = Path(inspect.unwrap(train).__code__.co_filename)
        if not isinstance(reference, PassedCode) and file.is_file():
            # A copy on Windows may end its lines another way.
            label += "@" + hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()[:12]
    return LocalHalf(reference, train, label)


def half_for_run(reference: str | None, label: str) -> LocalHalf:
    """That of a controller's own scenario, if it is the one that the run has. No label ever loads code."""
    half = local_half(reference) if reference else None
    (name, _, digest), (own_name, _, own_digest) = (
        text.partition("@") for text in (label, half.label if half else "")
    )
    if half is None or own_name != name:
        raise InputError(
            f"the run trains with {name}, but this controller's training.algorithm is "
            f"{short_reference(reference or 'another')}; give it the same as the server's"
        )
    if digest and own_digest and digest != own_digest:
        raise InputError(
            f"the file of this controller's {name} differs from the one that the run began with; "
            "give it the same file"
        )
    return half


def for_controllers(reference: str) -> str | None:
    """An object that only the server needs stays with it, and so need not be picklable."""
    stays = isinstance(reference, PassedCode) and not hasattr(reference.target, "train_locally")
    return None if stays else reference
