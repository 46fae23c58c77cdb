"""The files that a setting names: one, a list, or a glob."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from ..support.errors import InputError
from .cells import natural_order

type Files = Path | str | Sequence[Path | str]


def files_in(named: Files) -> list[Path]:
    """Each file once. A list keeps its order, and a glob's matches are sorted so that 2 comes before 10.

    A name that matches nothing stays as it is, for its reader to refuse.
    """
    entries = [named] if isinstance(named, Path | str) else named
    return list(dict.fromkeys(file for entry in entries for file in _matches(Path(entry)) or [Path(entry)]))


def is_glob(path: Path) -> bool:
    """A real file or folder may have brackets in its name."""
    return any(mark in str(path.relative_to(_existing_start(path))) for mark in "*?[")


def _existing_start(path: Path) -> Path:
    return next((each for each in (path, *path.parents) if os.path.lexists(each)), Path(path.anchor))


def _matches(path: Path) -> list[Path]:
    if not is_glob(path):
        return []
    root = _existing_start(path)
    # Unlike `Path.glob`, this passes over hidden files, such as the `._` ones of macOS.
    names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    found = [root / name for name in sorted(names, key=lambda name: (natural_order(name.casefold()), name))]
    # Excel locks an open workbook with a file beside it.
    return [file for file in found if file.is_file() and not file.name.startswith("~$")]


def existing_files(named: Files) -> list[Path]:
    """`files_in`, if each glob matches something."""
    if not (files := files_in(named)):
        raise InputError("the list of files is empty")
    for file in filter(is_glob, files):
        raise InputError(f"{file}: no such file, and none matches it")
    return files


def file_names(paths: Sequence[Path]) -> list[str]:
    """A short name for each file: its stem, with its folders if stems are not enough."""
    if len({path.stem for path in paths}) == len(paths):
        return [path.stem for path in paths]
    shared = Path(os.path.commonpath([path.absolute() for path in paths]))
    return [path.absolute().relative_to(shared).as_posix() for path in paths]


def described(paths: Sequence[Path]) -> str:
    """Some files, for a message."""
    return "".join(map(str, paths[:1])) + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
