"""The settings that name a site's files, and say what they hold."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationInfo, WrapValidator

from ..data.array_files import ARCHIVE_SUFFIXES
from ..data.cells import label
from ..data.headings import Layout, Role
from ..support.settings import FilePath

type Source = Literal["simulation", "table", "channels", "features"]


def source_of(data: Path) -> Source:
    """What a file holds by its ending, unless its site says otherwise."""
    suffix = data.suffix.lower()
    return "features" if suffix == ".npy" else "channels" if suffix in ARCHIVE_SUFFIXES else "table"


def site_source(site: Mapping[str, Any]) -> Source:
    """By a site's keys alone, since the server's host has none of its files."""
    if not (data := site.get("data")):
        return "simulation"
    source = source_of(Path(str(data[0] if isinstance(data, list | tuple) else data)))
    is_laid_out = site.get("layout", "long") != "long" or bool(site.get("columns"))
    if source == "features":
        return "table" if is_laid_out and not site.get("labels") else source
    return "table" if is_laid_out or not site.get("surface") else source


def check_columns(columns: tuple[Role, ...] | dict[str, Role] | None, layout: Layout) -> None:
    if not isinstance(columns, tuple):
        return
    if layout == "long":
        if columns.count("power_dbm") != 1:
            raise ValueError('`columns` needs one "power_dbm"')
    elif layout == "pattern_rows":
        if not set(columns) <= {"pattern", "ignore"}:
            raise ValueError(
                'in this layout `columns` names the leading columns only, as "pattern" or "ignore"'
            )
    elif {"pattern", "power_dbm"} & set(columns):
        raise ValueError(
            'in this layout `columns` names the leading columns only, as "position", "group" or "ignore"'
        )


def _by_shape(shape: type | tuple[type, ...], if_so: Any, otherwise: Any) -> WrapValidator:
    """Validates by the one form that fits, where a union would complain of both."""
    adapter = cache(lambda fits: TypeAdapter(if_so if fits else otherwise))

    def validate(value: Any, _: Any, info: ValidationInfo) -> Any:
        return adapter(isinstance(value, shape)).validate_python(value, context=info.context)

    return WrapValidator(validate)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


_Role = Annotated[Role, BeforeValidator(_lower_case)]
_FileList = Annotated[tuple[FilePath, ...], Field(min_length=1)]
_Name = Annotated[str, BeforeValidator(lambda name: label(str(name)))]
_Names = Annotated[tuple[_Name, ...], BeforeValidator(as_list), Field(min_length=1)]

DataFiles = Annotated[Path | tuple[Path, ...], _by_shape((list, tuple), _FileList, FilePath)]
"""A file or a glob, or a list of them."""
ColumnRoles = Annotated[
    tuple[Role, ...] | dict[str, Role], _by_shape(dict, dict[str, _Role], tuple[_Role, ...])
]
GroupNames = Annotated[
    tuple[str, ...] | dict[str, tuple[str, ...]], _by_shape(dict, dict[str, _Names], _Names)
]
"""For every site, or for each by its name."""
