"""What a report is made of, and the one self-contained HTML page that shows it. All text is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from .charts import Chart

if TYPE_CHECKING:
    from jinja2 import Environment


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The leading columns that hold words. The others hold figures."""

    kind: ClassVar = "table"


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    ours: bool


@dataclass(frozen=True)
class Bars:
    title: str
    bars: Sequence[Bar]

    kind: ClassVar = "bars"


@dataclass(frozen=True)
class Pattern:
    """A surface's elements. `fills` has a colour and an SVG path for each state."""

    title: str
    rows: int
    columns: int
    fills: Sequence[tuple[str, str]]

    kind: ClassVar = "pattern"


@dataclass(frozen=True)
class Listing:
    text: str

    kind: ClassVar = "listing"


type Figure = Chart | Table | Bars | Pattern | Listing


@dataclass(frozen=True)
class Section:
    title: str
    text: Sequence[str]
    figures: Sequence[Figure]


def page_html(
    title: str, lead: str, headlines: Sequence[tuple[str, str]], sections: Sequence[Section]
) -> bytes:
    """`headlines` are figures, each with what it measures."""
    template = _templates().get_template("page.html")
    page = template.render(title=title, lead=lead, headlines=headlines, sections=sections)
    return page.encode(errors="replace")


def chart_svg(chart: Chart) -> bytes:
    return _templates().get_template("chart.svg").render(chart=chart).encode(errors="replace")


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    assert __package__
    return Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
