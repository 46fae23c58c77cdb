"""The report that an operating fleet leaves: how each link was held, and what happened when."""

from collections.abc import Mapping, Sequence
from typing import Any

from .charts import Chart, Line
from .pages import Section, Table, page_html

_SITES_DRAWN = 12
SITE_HEADINGS = ("site", "model", "readings", "loss, dB", "outage", "longest pause, s", "alarms")


def site_row(site: Mapping[str, Any]) -> list[str]:
    """The cells under `SITE_HEADINGS`, of a site in summary.json."""
    return [
        site["name"],
        site["model"],
        f"{site['readings']:,}",
        "-" if site["loss_db"] is None else f"{site['loss_db']:.2f}",
        "-" if site["outage_share"] is None else f"{site['outage_share']:.1%}",
        f"{site['longest_pause_s']:.2f}",
        str(sum(site["alarms_raised"].values())),
    ]


def live_report(summary: Mapping[str, Any], powers: Mapping[str, Sequence[tuple[float, float]]]) -> bytes:
    """`powers` holds each site's times in seconds and mean powers in dBm."""
    sites, clock = summary["sites"], "simulated time" if summary["simulated_clock"] else "real time"
    headlines = [(f"{summary['alarms_raised']:,}", "alarms"), (str(summary["trainings"]), "trainings")]
    notes = []
    if summary["mean_loss_db"] is not None:
        headlines[:0] = [
            (f"{summary['mean_loss_db']:.2f} dB", "mean loss"),
            (f"{summary['mean_outage_share']:.1%}", "mean outage"),
        ]
        notes.append(
            "Loss is against the codebook's best pattern of each moment, with every reading counted. "
            "Outage is the share of time more than 3 dB down. Only a simulation knows either."
        )
    drawn = sorted(sites, key=lambda site: (-sum(site["alarms_raised"].values()), -(site["loss_db"] or 0)))
    charts = [
        Chart(site["name"][:40], "time, s", "dBm", [Line("mean power", *zip(*points, strict=True))])
        for site in drawn[:_SITES_DRAWN]
        if (points := powers[site["name"]])
    ]
    chosen = [f"The {_SITES_DRAWN} sites with the most alarms and loss."] * (len(sites) > _SITES_DRAWN)
    events = [[f"{each['time_s']:,.1f}", each["site"] or "fleet", each["text"]] for each in summary["events"]]
    sections = [
        Section("Sites", notes, [Table("", SITE_HEADINGS, [site_row(site) for site in sites], 2)]),
        Section("Received power", chosen, charts),
        Section("Events", [], [Table("", ["time, s", "site", "event"], events, 3)])
        if events
        else Section("Events", ["No alarm, and no change of model."], []),
    ]
    lead = f"{len(sites):,} site{'s' * (len(sites) > 1)} for {summary['duration_s']:,.0f} s of {clock}."
    return page_html(f"risfleet live: {summary['name']}", lead, headlines, sections)
