"""What the uplink adds to a run's summary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...ps.training import Observer, RoundReport
from ...support.errors import RisfleetError
from ..in_memory import run_in_memory
from ..scenario import Scenario
from ..summary import summarise

Record = Mapping[str, Any]
"""A round's line of metrics.jsonl."""


def uplink_summary(scenario: Scenario, records: Iterable[Record]) -> dict[str, Any]:
    """The `uplink` entry of summary.json. Its times are simulated, not measured."""
    assert scenario.uplink
    rounds = list(records)
    plans = [record["uplink"] for record in rounds if record["sites"]]
    turns = Counter(name for record in rounds for name in record["sites"])
    return {
        "simulated": True,
        "strict": scenario.uplink.schedule.strict,
        "upload_bits": plans[0]["upload_bits"] if plans else None,
        "air_time_s": sum(plan["air_time_s"] for plan in plans),
        "latency_s": sum(plan["latency_s"] for plan in plans),
        "least_secret_fraction": min((plan["secret_fraction"] for plan in plans), default=None),
        "rounds_without_plan": len(rounds) - len(plans),
        "failed": dict(Counter(name for record in rounds for name in record["uplink"].get("failed", ()))),
        "turns": {name: turns[name] for name in scenario.names},
        "longest_wait_rounds": {name: _longest_wait(name, rounds) for name in scenario.names},
    }


def _longest_wait(name: str, rounds: Sequence[Record]) -> int:
    longest = wait = 0
    for record in rounds:
        wait = 0 if name in record["sites"] else wait + 1
        longest = max(longest, wait)
    return longest


class _Recorder(Observer):
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.records: list[Record] = []

    def round_ended(self, report: RoundReport) -> None:
        self.records.append({"sites": [self._names[site] for site in report.sites], **report.selection})


def without_eavesdropper(scenario: Scenario) -> dict[str, Any] | None:
    """The figures of the same run with nobody listening, if the scenario asks for them.

    It trains every site in this process, so it is for `run` only.
    """
    uplink = scenario.uplink
    if not (uplink and uplink.schedule.eavesdropper and uplink.schedule.compare_without_eavesdropper):
        return None
    unheard = scenario.model_copy(update={"uplink": uplink.changed({"schedule.eavesdropper": False})})
    recorder = _Recorder(scenario.names)
    figures = summarise(unheard, run_in_memory(unheard, recorder)) | uplink_summary(unheard, recorder.records)
    return {key: figures[key] for key in ("worst_accuracy", "mean_accuracy", "air_time_s", "turns")}


def check_uploaded(summary: Mapping[str, Any]) -> None:
    """A run in which no round had a secure plan has failed, since its global model is untrained."""
    uplink = summary.get("uplink")
    if uplink and 0 < summary["rounds"] == uplink["rounds_without_plan"]:
        raise RisfleetError(
            f"no round had a secure plan, so the global model is untrained; failed: "
            f"{', '.join(uplink['failed'])}; ease those constraints in [uplink]"
        )
