"""What a heading says of its column."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NoReturn

from ..support.errors import InputError, suggestion
from .cells import label

type Layout = Literal["long", "pattern_rows", "pattern_columns"]
type Role = Literal["position", "pattern", "power_dbm", "frequency", "group", "ignore"]
type Columns = Sequence[Role] | Mapping[str, Role]
"""The user's word: a role for each column from the left, or for some columns by heading."""
type Meaning = Role | Literal["place", "remark", "unknown"]
"""A `place` or an `unknown` column may be the position if the table needs one. A `remark` never is."""

_PATTERN = "pattern beam codeword configuration config conf"
_POWER = "power pwr dbm rssi rsrp s21"
_MEANINGS: tuple[tuple[Meaning, str], ...] = (
    ("power_dbm", _POWER),
    ("remark", "loss pathloss attenuation drift phase"),
    ("power_dbm", "db dbfs dbw snr sinr cnr rss rsrq prx"),
    ("pattern", _PATTERN),
    ("position", "position pos sweep location azimuth az elevation el angle theta phi distance height x y z"),
    ("frequency", "frequency freq"),
    ("remark", "time timestamp clock temp temperature humidity pressure speed velocity voltage battery"),
    (
        "remark",
        "note comment remark status flag operator repeat repetition rep trial run iteration pass take",
    ),
    ("group", "day date drive region sequence session walk route area zone group campaign trajectory"),
    ("place", "point spot place loc lat latitude lon lng long longitude alt altitude easting northing θ φ"),
    ("power_dbm", "received level signal magnitude mag amplitude gain strength"),
    ("pattern", "state code codebook mask"),
)
_KNOWN = [(meaning, frozenset(known.split())) for meaning, known in _MEANINGS]
_NOT_RECEIVED = frozenset({"tx", "transmit", "transmitted", "source", "generator", "noise", "threshold"})
SUMMARIES = frozenset({"total", "subtotal", "sum", "mean", "average", "min", "max"})
"""A spreadsheet's row or column of these is no pattern and no position."""
_DERIVED = SUMMARIES | {"best", "optimal", "optimum", "chosen", "selected", "argmax", "label", "target"}
_DERIVED |= {"avg", "median", "std", "variance", "peak", "maximum", "minimum"}
_PATTERN_NAMES = frozenset(f"{_PATTERN} off on mirror specular flat random broadside reference ref".split())
_LINEAR_UNITS = frozenset({"w", "mw", "uw", "μw", "nw", "watt", "linear"})


@lru_cache(4096)
def words(heading: str) -> frozenset[str]:
    """Its words in lower case, and those of four letters or more in the singular too."""
    found = re.findall(r"[^\W_]+", re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading).casefold())
    return frozenset(found + [word[:-1] for word in found if len(word) > 4 and word.endswith("s")])


def meaning_of(heading: str) -> Meaning:
    own = words(heading)
    if any(re.fullmatch(r"s[1-9][1-9]", word) for word in own):
        return "power_dbm"
    return next((meaning for meaning, known in _KNOWN if own & known), "unknown")


def is_plain(heading: str) -> bool:
    """Whether it says "power" or "pattern" outright, where `snr_db` or `state` only may be one."""
    return not words(heading).isdisjoint(f"{_POWER} {_PATTERN}".split())


def is_not_received(heading: str) -> bool:
    return bool(words(heading) & _NOT_RECEIVED) and not words(heading) & {"rx", "received", "signal"}


def is_derived(heading: str) -> bool:
    """Whether it is worked out from the readings, as `best_beam` is."""
    return bool(words(heading) & _DERIVED)


def is_linear(heading: str) -> bool:
    """Its last unit counts, as in `power_dbm (mW)` for a row of units, and not in `dB re 1 mW`."""
    units = [
        word for word in re.findall(r"[^\W_]+", heading.casefold()) if word in {"db", "dbm", *_LINEAR_UNITS}
    ]
    return bool(units) and "db" not in units and units[-1] != "dbm"


def names_a_pattern(heading: str) -> bool:
    """As `off` and `beam left` do, and `beam` and `beam id` do not."""
    general = {*_PATTERN.split(), "id", "index", "idx", "no", "number", "name", "hex", "angle", "deg"}
    return bool(words(heading) & _PATTERN_NAMES) and not words(heading) <= general


def family(heading: str) -> str | None:
    """What numbered headings share: `beam_#` for `beam_0` and `Beam_11`. None for one with no number."""
    text = heading.strip().casefold()
    if re.fullmatch(r"(0x)?[\da-f]{4,}", text):
        return "#"
    shared, numbers = re.subn(
        r"[-−+]?\d+(?:[.,]\d+)?(?![^(\[]*[)\]]$)|(?<=[ _])[a-z]$(?<![mxyzscw])", "#", text
    )
    if not numbers and re.fullmatch(r"[(\[].*\d.*", text):  # Such as (3, 4).
        return re.sub(r"[-−+]?\d+(?:\.\d+)?", "#", text)
    return shared if numbers else None


def declared_roles(columns: Columns | None, headings: Sequence[str]) -> dict[int, Role]:
    """By index, the roles that the user gave."""
    if not isinstance(columns, Mapping):
        return dict(enumerate(columns or ()))
    roles = {label(name): role for name, role in columns.items()}
    return {index: roles[name] for index, name in enumerate(map(label, headings)) if name in roles}


def check_declared(where: str, columns: Columns | None, headings: Sequence[str]) -> None:
    """Refuse a name in `columns` that heads nothing."""
    if isinstance(columns, Mapping):
        known = list(map(label, headings))
        for name in columns:
            if label(name) not in known:
                raise InputError(f"{where}: `columns` names {name!r}; {suggestion(name, known):.300}")


def ask(where: str, doubt: str, heading: str, *roles: Role) -> NoReturn:
    """Stop where two readings of a table remain, and say how to choose."""
    answers = " or ".join(f'{{ "{heading.strip():.60}" = "{role}" }}' for role in roles)
    raise InputError(f"{where}: {doubt}; set `columns` to {answers}")
