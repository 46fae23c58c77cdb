"""The order of a column's cells, whether they are numbers, however written, or names."""

import re

import numpy as np

from ..support.arrays import Indices
from ..support.errors import InputError
from .cells import are_hex_codes, cell_values, in_order, label, number
from .readings import Field, Readings

_SPACED_THOUSANDS = re.compile(r"(?<=\d)['’\u00a0\u202f ](?=\d{3}(?!\d))")


def position_ranks(readings: Readings, field: Field) -> Indices:
    """Each row's rank along one coordinate, from 0."""
    texts, codes = field.column.distinct
    if not "".join(texts).isdigit():
        texts = _without_thousands(readings, field, texts)
    values = cell_values(texts)
    is_number = np.isfinite(values)
    if (
        is_number.all()
        and np.abs(values).max() < 1e15
        and not re.search(r"(?im)^\s*\d+e\d", "\n".join(texts))
    ):
        return np.unique(values, return_inverse=True)[1].astype(np.int32)[codes]
    is_empty = np.array([not text.strip() for text in texts])
    if is_empty.any():
        raise InputError(f"{readings.where(is_empty[codes].argmax())}: a position or pattern is empty")
    if 0 < (~is_number).sum() <= len(texts) / 2 and not are_hex_codes(texts):
        row = int((~is_number)[codes].argmax())
        raise InputError(
            f"{readings.where(row)}: position {field.column.cell(row)!r:.40} is not a number, "
            "as the others are"
        )
    return ranked(list(map(label, texts)))[1][codes]


def _without_thousands(readings: Readings, field: Field, texts: list[str]) -> list[str]:
    """`1,050` is over a thousand if the powers have a decimal point, and `1.050` if they have a comma."""
    whole = "\0".join(texts)
    if all(number(_SPACED_THOUSANDS.sub("", text)) is not None for text in texts[:200]):
        whole = _SPACED_THOUSANDS.sub("", whole)
    decimal = readings.decimal_mark
    mark = "." if decimal == "," else ","
    grouped = re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+(?!\d)")
    if mark not in whole or re.search(rf"\d\{mark}\d", grouped.sub("", whole)):
        return whole.split("\0")
    as_thousands = grouped.sub(lambda match: match[0].replace(mark, ""), whole).split("\0")
    if not decimal and not np.array_equal(ranked(as_thousands)[1], ranked(whole.split("\0"))[1]):
        example = next(filter(grouped.search, texts))
        raise InputError(
            f"{readings.source}: the comma of {example!r:.40} in {field.heading!r} could mark "
            "decimals or thousands; save the column without thousands, and with a decimal point"
        )
    return as_thousands


def ranked(names: list[str]) -> tuple[list[str], Indices]:
    """The distinct `names` in order, and each one's index among them."""
    order = in_order(names)
    rank = {name: index for index, name in enumerate(order)}
    return order, np.array([rank[name] for name in names], np.int32)


def name_ranks(field: Field) -> Indices:
    """Each row's rank among the column's names, from 0."""
    texts, codes = field.column.distinct
    return ranked(list(map(label, texts)))[1][codes]
