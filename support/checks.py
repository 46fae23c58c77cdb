"""Runs named checks in order, for boards and the protocol alike, and writes the results as JUnit XML."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from .errors import HardwareError, printable
from .files import check_output, write_atomically

_TAGS = {"failed": "failure", "skipped": "skipped"}


@dataclass(frozen=True)
class CheckResult:
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    detail: str
    seconds: float = 0.0


class CheckFailed(Exception):
    """The other end answers, but wrongly. Later checks can still run."""


class Lost(CheckFailed):
    """There is no way to go on."""


class NotApplicable(Exception):
    """The check does not concern this device or program."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise CheckFailed(complaint)


def by_name(*checks: Callable[[], str]) -> dict[str, Callable[[], str]]:
    """Each check under its function's name, with hyphens."""
    return {check.__name__.replace("_", "-"): check for check in checks}


def run_checks(
    checks: Mapping[str, Callable[[], str]],
    on_result: Callable[[CheckResult], None],
    *failures: type[Exception],
) -> list[CheckResult]:
    """Each check returns what it saw, or raises. `failures` count as `CheckFailed`."""
    results: list[CheckResult] = []
    failing: tuple[type[Exception], ...] = (CheckFailed, HardwareError, *failures)
    lost_in = None
    for name, check in checks.items():
        started_s = time.monotonic()
        try:
            if lost_in:
                raise NotApplicable(f"cannot go on after {lost_in}")
            result = CheckResult(name, "passed", check(), time.monotonic() - started_s)
        except NotApplicable as reason:
            result = CheckResult(name, "skipped", str(reason))
        except failing as error:
            result = CheckResult(name, "failed", str(error), time.monotonic() - started_s)
            lost_in = name if isinstance(error, Lost | HardwareError) else None
        results.append(result)
        on_result(result)
    return results


def check_junit_name(path: Path) -> None:
    check_output(path, "a JUnit report", rb"[^<]{0,8}(<\?xml[^>]*>\s*)?<testsuite")


def write_junit(
    path: Path, suite_name: str, results: Sequence[CheckResult], group: str = "risfleet.hil"
) -> None:
    """`group` is each case's class name."""
    check_junit_name(path)
    outcomes = [result.outcome for result in results]
    totals = {
        "tests": str(len(results)),
        "failures": str(outcomes.count("failed")),
        "errors": "0",
        "skipped": str(outcomes.count("skipped")),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=printable(suite_name))
    for result in results:
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=result.name, time=f"{result.seconds:.3f}"
        )
        if result.outcome in _TAGS:
            ElementTree.SubElement(case, _TAGS[result.outcome], message=printable(result.detail))
        ElementTree.SubElement(case, "system-out").text = printable(result.detail)
    ElementTree.indent(root)
    write_atomically(path, ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")
