"""What the two conformance suites share: running checks in order, and what a check may conclude."""

import time
from collections.abc import Callable, Sequence

from ...hil.board_checks import CheckResult
from ...ps.wire import ProtocolError

Check = Callable[[], str]
"""Returns what it saw, or raises. Its name is the check's name."""


class Violation(Exception):
    """The other end broke the protocol. Later checks can still run."""


class Lost(Violation):
    """There is no way to go on."""


class NotApplicable(Exception):
    """The check does not concern this controller or server."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise Violation(complaint)


def run_checks(checks: Sequence[Check], on_result: Callable[[CheckResult], None]) -> list[CheckResult]:
    results: list[CheckResult] = []
    lost_in = None
    for check in checks:
        name, started_s = check.__name__.replace("_", "-"), time.monotonic()
        try:
            if lost_in:
                raise NotApplicable(f"cannot go on after {lost_in}")
            result = CheckResult(name, "passed", check(), time.monotonic() - started_s)
        except NotApplicable as reason:
            result = CheckResult(name, "skipped", str(reason))
        except (Violation, ProtocolError) as error:
            result = CheckResult(name, "failed", str(error), time.monotonic() - started_s)
            lost_in = name if isinstance(error, Lost) else None
        results.append(result)
        on_result(result)
    return results
