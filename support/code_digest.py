"""Knows the user's code by its content, with every module of their own that it imports."""

import ast
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from .user_code import PassedCode, allow_imports_beside


def code_digest(reference: str) -> bytes:
    """Changes with the code that a `CodeReference` names, wherever it lies, but not with its libraries."""
    source = reference.rpartition(":")[0]
    if not source:
        return b""
    allow_imports_beside(source)
    searched = [Path(folder).absolute() for folder in sys.path]
    folders = [folder for folder in searched if not _holds_libraries(folder)]
    content = b""
    if isinstance(reference, PassedCode):
        # A class that travels whole is tagged at random, and what can be imported travels by its name.
        content = re.sub(rb"[0-9a-f]{32}", b"", reference.pickled())
        names = {name.decode() for name in re.findall(rb"[A-Za-z_][\w.]*", content)} & sys.modules.keys()
        waiting = [file for name in names for file in _files_of(name, folders)]
    else:
        waiting = [Path(source)] if source.endswith(".py") else list(_files_of(source, searched))
    texts: dict[Path, bytes] = {}
    while waiting:
        if (path := waiting.pop()) not in texts and path.is_file():
            texts[path] = path.read_bytes()
            for level, name in _imports(texts[path]):
                waiting += _files_of(name, path.parents[level - 1 : level] if level else folders)
    digests = sorted(hashlib.sha256(text).digest() for text in (content, *texts.values()))
    return hashlib.sha256(b"".join(digests)).digest()


def _holds_libraries(folder: Path) -> bool:
    is_standard = folder.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or folder.name in ("site-packages", "dist-packages")


def _files_of(module: str, folders: Iterable[Path]) -> Iterator[Path]:
    """The files that importing `module` from one of `folders` would run."""
    for stem in folders:
        for part in module.split("."):
            stem /= part
            yield from filter(Path.is_file, (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"))


@lru_cache(maxsize=256)
def _imports(text: bytes) -> list[tuple[int, str]]:
    """Each import's leading dots and its name, also inside functions."""
    found: list[tuple[int, str]] = []
    with suppress(SyntaxError):  # Loading the code will report it.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                found += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [
                    (node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names
                ]
    return found
