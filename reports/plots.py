"""A report's charts as Matplotlib figures, for notebooks and papers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..support.errors import InputError, suggestion
from .charts import Chart
from .pages import Bars, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Plottable:
    """Results whose report has `sections`."""

    sections: Sequence[Section]

    def figures(self) -> dict[str, Figure]:
        """Every chart of the report, by its title. No window opens; save them with `savefig`."""
        from matplotlib.figure import Figure

        figures = {title: Figure(layout="constrained") for title in self._charts()}
        for title, figure in figures.items():
            self.plot(title, figure.add_subplot())
        return figures

    def plot(self, title: str | None = None, axes: Axes | None = None) -> Axes:
        """Draw one of `figures`, by default the first, on `axes` or on a new pyplot figure."""
        charts = self._charts()
        if (title := title or next(iter(charts), "")) not in charts:
            raise InputError(f"there is no chart {title!r}; {suggestion(title, charts)}")
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(layout="constrained").add_subplot()
        if isinstance(chart := charts[title], Chart):
            _draw_lines(chart, axes)
        else:
            axes.barh([_plain(bar.label) for bar in chart.bars], [bar.value for bar in chart.bars])
            axes.invert_yaxis()
        axes.set_title(_plain(title))
        return axes

    def _charts(self) -> dict[str, Chart | Bars]:
        """A title that several sections use is led by the section's."""
        found = [
            (section.title, figure)
            for section in self.sections
            for figure in section.figures
            if isinstance(figure, Chart | Bars)
        ]
        found.sort(key=lambda pair: isinstance(pair[1], Bars))
        titles = [chart.title for _, chart in found]
        return {
            f"{section}: " * (titles.count(chart.title) > 1) + chart.title: chart for section, chart in found
        }


def _draw_lines(chart: Chart, axes: Axes) -> None:
    drawn = []
    for line in chart.lines:
        drawn += axes.plot(line.x, line.y)
        if line.error:
            low, high = np.subtract(line.y, line.error), np.add(line.y, line.error)
            axes.fill_between(line.x, low, high, color=drawn[-1].get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel=_plain(chart.x_label), ylabel=_plain(chart.y_label))
    axes.set(xscale="log" if chart.log_x else "linear", yscale="log" if chart.log_y else "linear")
    axes.legend(drawn, [_plain(line.label) for line in chart.lines])


def _plain(text: str) -> str:
    """Matplotlib would take what stands between two dollar signs for a formula."""
    return text.replace("$", r"\$")
