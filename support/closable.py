"""The base of whatever holds a port, a file or a process."""

from typing import Self


class Closable:
    """Close it afterwards, or use it in a `with` block."""

    def close(self) -> None:
        """Free what it holds, if anything."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
