"""The readings of a site's files, whatever their format and layout."""

from pathlib import Path

from ..support.errors import InputError
from .array_files import ARRAY_SUFFIXES
from .array_tables import read_array_table
from .file_sets import Files, existing_files, is_glob
from .headings import Columns, Layout
from .long_tables import read_long
from .readings import Readings, end_to_end
from .sheets import WORKBOOK_SUFFIXES, open_sheet
from .wide_tables import read_wide


def read_readings(files: Files, layout: Layout, columns: Columns | None, notes: list[str]) -> Readings:
    """What the user should know of how they were read is added to `notes`."""
    paths, parts = existing_files(files), []
    for path in paths:
        own: list[str] = []
        parts.append(_read_file(path, layout, columns, own, one_of_many=len(paths) > 1))
        notes += [f"{note} in {path.name}" if paths[1:] and "line" in note else note for note in own]
    return end_to_end(parts)


def is_one_text_table(path: Path) -> bool:
    """Whether rows of text may be written under this name."""
    return path.suffix.lower() not in (*ARRAY_SUFFIXES, *WORKBOOK_SUFFIXES) and not is_glob(path)


def _read_file(
    path: Path, layout: Layout, columns: Columns | None, notes: list[str], *, one_of_many: bool
) -> Readings:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return read_array_table(path, layout, columns, notes, one_of_many=one_of_many)
    if not (sheet := open_sheet(path)).top:
        raise InputError(f"{path}: the table is empty")
    if layout == "long":
        return read_long(sheet, columns, notes, one_of_many=one_of_many)
    return read_wide(sheet, layout, columns, notes)
