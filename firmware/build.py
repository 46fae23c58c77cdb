"""Compiles the core and a port with the Arm GNU toolchain."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..support.errors import InputError, RisfleetError, suggestion
from ..support.files import make_folder
from ..support.system import find_program

CORE = Path(__file__).parent / "core"
PORTS = Path(__file__).parent / "ports"
BUILT_IN_PORTS = ("mps2-an386", "stm32f446")
_FLAGS = ("-std=c99", "-O2", "-g", "-Wall", "-Wextra", "-mthumb", "-ffreestanding", "-nostdlib")


def build_firmware(port: str | Path, folder: Path, cpu: str = "cortex-m4", flags: Sequence[str] = ()) -> Path:
    """Write NAME.elf and NAME.bin in `folder`, and return the former.

    `port` is a built-in one's name, or a file NAME.c with its memory map, NAME.ld, beside it.
    """
    source = (
        PORTS / f"{str(port).lower()}.c" if str(port).lower() in BUILT_IN_PORTS else Path(port).absolute()
    )
    if source.suffix != ".c":
        raise InputError(f"unknown port {str(port)!r}; {suggestion(str(port), BUILT_IN_PORTS)}")
    for needed in (source, source.with_suffix(".ld")):
        if not needed.is_file():
            raise InputError(f"{needed}: no such file; a port is NAME.c with NAME.ld beside it")
    make_folder(folder)
    elf = folder.absolute() / f"{source.stem}.elf"
    sources = [*sorted(CORE.glob("*.c")), PORTS / "cortex_m.c", source]
    scripts: list[str | Path] = ["-T", source.with_suffix(".ld"), "-T", PORTS / "cortex_m.ld"]
    options = [*_FLAGS, f"-mcpu={cpu}", *flags, f"-I{CORE}"]
    _run("arm-none-eabi-gcc", *options, *sources, *scripts, "-lgcc", "-o", elf)
    _run("arm-none-eabi-objcopy", "-O", "binary", elf, elf.with_suffix(".bin"))
    return elf


def _run(tool: str, *arguments: str | Path) -> None:
    program = find_program(tool, "gcc-arm-none-eabi")
    try:
        done = subprocess.run([program, *arguments], capture_output=True, errors="replace", timeout=120)
    except subprocess.TimeoutExpired as error:
        raise RisfleetError(f"{tool} did not finish in two minutes") from error
    if done.returncode:
        raise RisfleetError(f"{tool} failed:\n{done.stderr.strip()}")
