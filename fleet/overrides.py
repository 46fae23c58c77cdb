"""`--set KEY=VALUE`: changing a scenario's values from the command line."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..support.errors import InputError

_PATH_KEYS = ("data", "labels", "patterns", "calibration", "replay", "start_from")
_NAMED_BY = {"surface": "model", "room": "like"}
"""Tables that may be written as a name, and the key that then holds it."""


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`["training.step=0.1"]` as `{"training.step": 0.1}`. What is no TOML value is taken as text."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set takes KEY=VALUE, such as training.step=0.1, not {assignment!r}")
        changes[key] = _value(text)
    return changes


def parse_variations(variations: Iterable[str]) -> dict[str, list[Any]]:
    """`["training.step=0.1,0.2"]` as `{"training.step": [0.1, 0.2]}`. A value may itself be a list."""
    values: dict[str, list[Any]] = {}
    for variation in variations:
        key, _, text = (part.strip() for part in variation.partition("="))
        if not (key and text):
            raise InputError(f"--vary takes KEY=A,B, such as training.step=0.1,0.2, not {variation!r}")
        listed = _value(f"[{text}]")
        parts = listed if isinstance(listed, list) else [_value(part.strip()) for part in text.split(",")]
        values.setdefault(key, []).extend(parts)
    return values


def _value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def set_value(tables: dict[str, Any], key: str, value: Any) -> None:
    """Set a dotted `key`. `site.KEY` is that key of every site, and `site.NAME.KEY` of one."""
    if key.rpartition(".")[2] in _PATH_KEYS and isinstance(value, str | Path):
        value = str(
            Path(value).expanduser().absolute()
        )  # The user typed it here, not in the scenario's folder.
    elif key.rpartition(".")[2] in _PATH_KEYS and isinstance(value, list | tuple):
        value = [str(Path(str(each)).expanduser().absolute()) for each in value]
    elif isinstance(value, str) and (
        value.rpartition(":")[0].endswith(".py") or value.lower().endswith(".onnx")
    ):
        value = str(Path(value).expanduser().absolute())
    targets, rest = [tables], key
    if key.startswith("site.") and isinstance(sites := tables.get("site"), list):
        targets, rest = [site for site in sites if isinstance(site, dict)], key.removeprefix("site.")
        if named := [site for site in targets if rest.startswith(f"{site.get('name')}.")]:
            targets, rest = named, rest.removeprefix(f"{named[0]['name']}.")
    *parents, last = rest.split(".")
    for table in targets:
        for parent in parents:
            if parent in _NAMED_BY and isinstance(table.get(parent), str):
                table[parent] = {_NAMED_BY[parent]: table[parent]}
            table = table.setdefault(parent, {})
            if not isinstance(table, dict):
                raise InputError(f"cannot set {key}: {parent} is not a table")
        table[last] = value
