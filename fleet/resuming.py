"""What `--resume` takes from an earlier run's folder, and what it checks first."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from ..ps.messages import Score
from ..support.errors import InputError
from ..support.files import read_bytes
from ..support.settings import Settings
from .scenario import Scenario
from .summary import Summary

_MAX_SUMMARY_BYTES = 500_000_000


def check_same_scenario(earlier: Scenario, now: Scenario, folder: Path) -> None:
    """Files may have moved or been renamed: each site says by content whether its data is the same."""
    old_tables, new_tables = (
        _with_paths(scenario, lambda _: Path("file")).as_tables() for scenario in (earlier, now)
    )
    for tables in (old_tables, new_tables):
        del tables["faults"]
        tables["training"].pop("full_step_features", None)  # The checkpoint holds what came of it.
    if key := _first_difference(old_tables, new_tables):
        raise InputError(f"cannot resume {folder}: `{key.lstrip('.')}` differs from its scenario.toml")


def _first_difference(old: Any, new: Any, key: str = "") -> str | None:
    if old == new:
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        name = next(name for name in old | new if old.get(name) != new.get(name))
        return _first_difference(old.get(name), new.get(name), f"{key}.{name}")
    if key == ".site" and len(old) == len(new):
        before, after = next(pair for pair in zip(old, new, strict=True) if pair[0] != pair[1])
        return _first_difference(before, after, f"{key}.{before['name']}")
    return key


def relocated(scenario: Scenario, folder: Path) -> Scenario:
    """`scenario` with any file that is gone looked for round the run's `folder`, which may have moved too."""
    places = [folder.absolute(), *folder.absolute().parents]

    def exists(path: Path) -> bool:
        return path.exists() or any(Path(path.anchor).glob(str(path.relative_to(path.anchor))))

    def found(path: Path) -> Path:
        tails = (path.parts[start:] for start in range(1, len(path.parts)))
        moved = (place.joinpath(*tail) for tail in tails for place in places)
        return path if exists(path) else next(filter(exists, moved), path)

    return _with_paths(scenario, found)


def _with_paths[Value](value: Value, change: Callable[[Path], Path]) -> Value:
    """`value` with `change` made to every file that its settings name, code included."""
    changed: Any = value
    if isinstance(value, Path):
        changed = change(value)
    elif type(value) is str and (code := re.fullmatch(r"(.+\.py)(:\w+)", str(value))):
        changed = f"{change(Path(code[1]))}{code[2]}"
    elif isinstance(value, tuple):
        changed = tuple(_with_paths(item, change) for item in value)
    elif isinstance(value, Settings):
        fields = ((name, old, _with_paths(old, change)) for name, old in value)
        changed = value.model_copy(update={name: new for name, old, new in fields if new != old})
    return changed  # type: ignore[no-any-return]


class _Record(BaseModel):
    """What reports need of a line of metrics.jsonl."""

    round: int
    sites: list[str]
    duals: list[float] = []
    tests: dict[str, Score] = {}


def sound_lines(lines: Iterable[bytes], last_round: int) -> Iterator[bytes]:
    """The lines of metrics.jsonl that are whole and in order, up to that of `last_round`."""
    reached = 0
    for line in lines:
        try:
            number = _Record.model_validate_json(line).round
        except ValueError:
            continue
        if reached < number <= last_round:
            reached = number
            yield line.rstrip() + b"\n"


class _SiteFigures(BaseModel):
    name: str
    accuracy: float
    train_samples: int
    test_samples: int


def finished_summary(folder: Path) -> Summary | None:
    path = folder / "summary.json"
    if not path.exists():
        return None
    try:
        summary: Summary = json.loads(read_bytes(path, _MAX_SUMMARY_BYTES))
        TypeAdapter(list[_SiteFigures]).validate_python(summary["sites"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged; restore it, or delete it to test every site anew") from error
    return summary


def have_same_weights(model: bytes, other: bytes) -> bool:
    """Of two ONNX files, whatever their cards say. A damaged one has none to lose, and so passes."""
    from onnx import load_model_from_string

    try:
        weights, others = (list(load_model_from_string(each).graph.initializer) for each in (model, other))
    except Exception:  # onnx passes on those of protobuf.
        return True
    return not (weights and others) or weights == others
