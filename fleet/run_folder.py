"""A run's folder, and what is written to it while the run goes on."""

import contextlib
import json
import logging
import os
import time
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import IO, Any

import tomli_w

from ..models.runtime import MAX_MODEL_BYTES
from ..ps.checkpoint import Checkpoint, checkpoint_bytes, read_checkpoint
from ..ps.messages import Description
from ..ps.site_marks import DataMark
from ..ps.training import Observer, Outcome, RoundReport
from ..reports.run_report import run_report
from ..support.errors import InputError, RisfleetError
from ..support.files import read_bytes, write_atomically
from .resuming import check_same_scenario, finished_summary, have_same_weights, sound_lines
from .scenario import Scenario
from .scenario_files import load_scenario
from .summary import Summary, with_added_sites

_CHECKPOINT_EVERY_S = 0.25
_CHECKPOINT_TIME_SHARE = 0.02
_DUALS_EVERY_ROUND_UP_TO = 64

_log = logging.getLogger("risfleet.server")


@contextlib.contextmanager
def output_folder(out: Path | str | None, name: str) -> Iterator[Path]:
    """`out`, or else a new folder under runs/, which goes again if the work never began."""
    folder = _fresh_folder(name) if out is None else Path(out)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            if out is None:
                folder.rmdir()


def _fresh_folder(name: str) -> Path:
    """`runs/NAME-1`, or the first number after it that is free."""
    try:
        Path("runs").mkdir(exist_ok=True)
        for number in count(1):
            try:
                (path := Path("runs", f"{name}-{number}")).mkdir()
            except FileExistsError:
                continue
            break
    except OSError as error:
        raise InputError(f"cannot make a folder under runs: {error.strerror}; give --out") from error
    return path


def _holds_nothing(path: Path) -> bool:
    """Whether `path` is an empty folder, or that of a run which failed before its first round."""
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir() if not entry.name.startswith(".")}
    return not names or (
        names == {"scenario.toml", "metrics.jsonl"} and not (path / "metrics.jsonl").stat().st_size
    )


class RunFolder(Observer):
    """Records a run, and passes its progress on to `observer`. It writes nothing until sites have joined."""

    def __init__(self, path: Path, scenario: Scenario, resume: bool, observer: Observer | None) -> None:
        self.path = path
        self.checkpoint: Checkpoint | None = None
        """Where an earlier run in this folder got to."""
        self._scenario = scenario
        self._names = scenario.names
        self._observer = observer
        self._metrics: IO[bytes] | None = None
        self._unlogged: list[dict[str, Any]] = []
        self._next_checkpoint_s = 0.0
        self.finished: Summary | None = None
        """The results of an earlier run in this folder. A resume only adds the sites that they lack."""
        self._earlier_lines: list[bytes] = []
        if resume and (path / "scenario.toml").is_file():
            check_same_scenario(load_scenario(path / "scenario.toml"), scenario, path)
            self._take_up_earlier_run()
        elif path.exists() and not _holds_nothing(path):
            raise InputError(
                f"{path} is in use, and a run never overwrites one; give another --out, or --resume"
            )

    def _take_up_earlier_run(self) -> None:
        path, self.finished = self.path, finished_summary(self.path)
        if not (path / "checkpoint.msgpack").exists():
            if self.finished and self._scenario.training.rounds:
                raise InputError(f"{path} is finished and has no checkpoint, so there is nothing to resume")
            return
        self.checkpoint = checkpoint = read_checkpoint(path / "checkpoint.msgpack")
        for site in self.finished["sites"] if self.finished else ():  # Format 1 knew the data of only one.
            checkpoint.site_data.setdefault(
                site["name"], DataMark(site["train_samples"], site["test_samples"])
            )
        try:
            with (path / "metrics.jsonl").open("rb") as lines:
                self._earlier_lines = list(sound_lines(lines, checkpoint.round))
        except FileNotFoundError:
            pass
        except OSError as error:
            raise InputError(f"{path / 'metrics.jsonl'}: {error.strerror}") from error
        if lost := checkpoint.round - len(self._earlier_lines):
            # The uplink's figures are sums over the log.
            starts_over = self._scenario.uplink is not None and self.finished is None
            action = "training anew, for the uplink's figures" if starts_over else "going on without them"
            _log.warning("%s has lost %d of its rounds; %s", path / "metrics.jsonl", lost, action)
            if starts_over:
                self.checkpoint, self._earlier_lines = None, []

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path / "scenario.toml", tomli_w.dumps(self._scenario.as_tables()).encode())
            write_atomically(self.path / "metrics.jsonl", b"".join(self._earlier_lines))
            metrics = (self.path / "metrics.jsonl").open("ab")
        except OSError as error:
            raise self._cannot_write(error) from error
        self._metrics = metrics
        if self._observer:
            self._observer.sites_joined(descriptions)

    def phase_began(self, phase: str) -> None:
        if self._observer:
            self._observer.phase_began(phase)

    def round_ended(self, report: RoundReport) -> None:
        state, names = report.state, self._names
        record: dict[str, Any] = {
            "format": 1,
            "round": state.round,
            "exchanges": state.exchanges,
            "bytes_up": state.bytes_up,
            "bytes_down": state.bytes_down,
            "sites": [names[site] for site in report.sites],
            **report.selection,
        }
        if report.scores or len(names) <= _DUALS_EVERY_ROUND_UP_TO:
            record["duals"] = report.duals.tolist()
        if report.scores:
            record["tests"] = {names[site]: score.figures() for site, score in report.scores.items()}
        self._unlogged.append(record)
        began_s = time.monotonic()
        if began_s >= self._next_checkpoint_s or state.round == self._scenario.training.rounds:
            self.write_log(sync=True)  # After a power cut, it must reach at least as far as the checkpoint.
            write_atomically(self.path / "checkpoint.msgpack", checkpoint_bytes(state))
            pause_s = max(_CHECKPOINT_EVERY_S, (time.monotonic() - began_s) / _CHECKPOINT_TIME_SHARE)
            self._next_checkpoint_s = began_s + min(pause_s, 30)
        if self._observer:
            self._observer.round_ended(report)

    def write_log(self, sync: bool = False) -> None:
        """Add the latest rounds to metrics.jsonl. Call it several times a second; a round may take 2 ms."""
        if not (self._metrics and self._unlogged):
            return
        lines, self._unlogged = "".join(json.dumps(record) + "\n" for record in self._unlogged), []
        try:
            self._metrics.write(lines.encode())
            self._metrics.flush()
            if sync:
                os.fsync(self._metrics.fileno())
        except OSError as error:
            raise self._cannot_write(error) from error

    def records(self) -> Iterator[dict[str, Any]]:
        """Each round's line of metrics.jsonl."""
        with (self.path / "metrics.jsonl").open("rb") as lines:
            yield from map(json.loads, lines)

    def save(self, outcome: Outcome, summary: Summary) -> Summary:
        """Returns the summary as saved. It goes last, so a folder that has one is complete."""
        try:
            (self.path / "sites").mkdir(exist_ok=True)
        except OSError as error:
            raise self._cannot_write(error) from error
        stored = self._stored("model.onnx")
        if stored and self.checkpoint and not have_same_weights(stored, outcome.model):
            raise InputError(
                f"{self.path}: its checkpoint and its model.onnx differ, so one of them is damaged"
            )
        if not (stored and self.finished):
            write_atomically(self.path / "model.onnx", outcome.model)
        models = {}
        for site in self.finished["sites"] if self.finished else ():
            if model := self._stored(f"sites/{site['name']}.onnx"):
                models[site["name"]] = model
        for site, result in outcome.sites.items():
            if (name := self._names[site]) not in models:
                write_atomically(self.path / "sites" / f"{name}.onnx", result.model)
                models[name] = result.model
        if self.finished:
            summary = with_added_sites(self.finished, summary, self._names)
        report = run_report(
            self.path.resolve().name,
            self._scenario.as_tables(),
            summary,
            self.records(),
            models,
            self._scenario.drawing_of,
        )
        write_atomically(self.path / "report.html", report)
        write_atomically(self.path / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")
        return summary

    def _stored(self, name: str) -> bytes | None:
        return read_bytes(self.path / name, MAX_MODEL_BYTES) if (self.path / name).is_file() else None

    def close(self) -> None:
        if self._metrics:
            # Only a run that has failed already has anything left to write.
            with contextlib.suppress(OSError, RisfleetError), self._metrics:
                self.write_log()

    def _cannot_write(self, error: OSError) -> RisfleetError:
        return RisfleetError(f"cannot write to {self.path}: {error.strerror}")
