"""A fleet's figures in Prometheus's text format."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .messages import AlarmKind

_WHILE_UP = {
    "power_dbm": ("power_dbm", "Mean received power over the last half second."),
    "loss_db": ("loss_db", "Mean loss against the best pattern since the start. Simulated sites only."),
    "outage_share": ("outage_ratio", "Share of time more than 3 dB down. Simulated sites only."),
    "longest_pause_s": ("longest_pause_seconds", "The longest time between two readings."),
    "sweeps": ("sweeps", "Sweeps recorded since the room changed."),
}


def metrics_text(figures: Mapping[str, Any]) -> bytes:
    """`figures` are those of /api/status."""
    registry = CollectorRegistry()
    registry.register(_Figures(figures))
    return generate_latest(registry)


class _Figures(Collector):
    def __init__(self, figures: Mapping[str, Any]) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        figures = self._figures
        yield CounterMetricFamily("risfleet_trainings", "Trainings begun.", figures["trainings"])
        phase = GaugeMetricFamily("risfleet_phase", "1 for what the fleet is doing.", labels=["phase"])
        for name in ("steering", "training", "rolling out"):
            phase.add_metric([name], figures["phase"] == name)
        up = GaugeMetricFamily("risfleet_site_up", "1 while its controller is heard.", labels=["site"])
        alarm = GaugeMetricFamily("risfleet_site_alarm", "1 while it stands.", labels=["site", "kind"])
        raised = CounterMetricFamily("risfleet_site_alarms_raised", "Alarms so far.", labels=["site", "kind"])
        model = GaugeMetricFamily("risfleet_site_model_info", "The model in use.", labels=["site", "model"])
        readings = CounterMetricFamily("risfleet_site_readings", "Readings taken.", labels=["site"])
        gauges = {
            key: GaugeMetricFamily(f"risfleet_site_{name}", meaning, labels=["site"])
            for key, (name, meaning) in _WHILE_UP.items()
        }
        for site in figures["sites"]:
            name, standing = site["name"], {each["kind"] for each in site["alarms"]}
            is_up = site["age_s"] is not None and "controller_silent" not in standing
            up.add_metric([name], is_up)
            for kind in get_args(AlarmKind.__value__):
                alarm.add_metric([name, kind], kind in standing)
                raised.add_metric([name, kind], site["alarms_raised"].get(kind, 0))
            if is_up:  # A last known value would be graphed as if it were new.
                model.add_metric([name, site["model"]], 1)
                readings.add_metric([name], site["readings"])
                for key, gauge in gauges.items():
                    if site[key] is not None:
                        gauge.add_metric([name], site[key])
        yield from (phase, up, alarm, raised, model, readings, *gauges.values())
