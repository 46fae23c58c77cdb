"""Finding the outside programs that building and emulating firmware need."""

import shutil

from .errors import RisfleetError


def find_program(name: str, debian_package: str) -> str:
    if path := shutil.which(name):
        return path
    raise RisfleetError(
        f"{name} is not on the PATH; install it (`apt install {debian_package}`), "
        "or use `risfleet board sim smp`, which needs no toolchain"
    )
