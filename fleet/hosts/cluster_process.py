"""A controller process on a Dask worker. It reads its order from stdin, and ends when that closes."""

import os
import pickle
import sys
import threading

from ...support.errors import RisfleetError


def _end_with_worker() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from ..workers import host_sites

    order = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_worker, daemon=True).start()
    try:
        host_sites(*order)
    except RisfleetError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
