"""Results of checks as JUnit XML, which CI servers display."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from ..support.files import write_atomically
from ..support.text import printable
from .board_checks import CheckResult

_TAGS = {"failed": "failure", "skipped": "skipped"}


def write_junit(
    path: Path, suite_name: str, results: Sequence[CheckResult], group: str = "risfleet.hil"
) -> None:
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
