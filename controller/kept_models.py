"""The models that a controller keeps, so that it can steer with no server, and go back."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock

from ..models.runtime import MAX_MODEL_BYTES, Classifier
from ..ps.messages import Score
from ..support.errors import InputError, RisfleetError
from ..support.files import make_folder, read_bytes, write_atomically
from .fair_trial import TrainingMemory
from .model_trial import ModelTrial, Verdict

type Slot = Literal[".onnx", ".interim.onnx", ".previous.onnx"]

FINISHED: Slot = ".onnx"
INTERIM: Slot = ".interim.onnx"
PREVIOUS: Slot = ".previous.onnx"
_LOCK_WAIT_S = 60.0

_log = logging.getLogger("risfleet.controller")


@dataclass(frozen=True)
class _Kept:
    content: bytes
    classifier: Classifier

    @classmethod
    def open(cls, content: bytes, source: str) -> _Kept:
        try:
            classifier = Classifier(content, source)
            scores = classifier.scores(np.ones((1, classifier.feature_count)))
        except InputError:
            raise
        except Exception as error:  # onnxruntime's errors share no other base.
            raise InputError(f"{source}: not a usable model: {error}") from error
        if not np.isfinite(scores).all():
            raise InputError(f"{source}: its scores are not finite")
        return cls(content, classifier)


class KeptModels:
    """A site's models, in `folder` or else in memory. Threads may share it, and processes the folder.

    `NAME.onnx` is the finished model, and until there is one `NAME.interim.onnx` is that of a run under way.
    `NAME.previous.onnx` was in use before the last switch. `on_verdict` is told of each trial.
    """

    def __init__(
        self, name: str, folder: Path | None, on_verdict: Callable[[Verdict], None] = lambda _: None
    ) -> None:
        self._name = name
        self._folder = folder
        self._on_verdict = on_verdict
        self.memory = TrainingMemory(folder / f".{name}.trained-on" if folder else None)
        self._models: dict[Slot, _Kept] = {}
        self._seen: dict[Slot, object] = {}
        self._reading = threading.RLock()
        self._writing = threading.Lock()
        if folder:
            make_folder(folder)
        self._in_use()

    @property
    def best(self) -> Classifier | None:
        """The model to steer with. It follows the folder, so ask before each decision."""
        _, kept = self._in_use()
        return kept.classifier if kept else None

    def offer(self, model: bytes, trial: ModelTrial, score: Score | None = None) -> Verdict | None:
        """Switch to `model` if it does as well as the one in use. None if it was no candidate.

        The fleet's model is an interim one, and gets the site's patterns. It never displaces a finished one,
        since a new run starts from random weights.
        """
        with self._only_writer():
            slot, old = self._in_use()
            new, is_finished = _Kept.open(model, "the new model"), True
            if new.classifier.card.site is None:
                if old and slot != INTERIM:
                    return None
                new, is_finished = self._made_own(new, trial), False
            previous = self._models.get(PREVIOUS)
            if old and previous and slot == FINISHED and new.content == previous.content != old.content:
                _log.warning("site %s kept its model: the new one is the one that it last left", self._name)
                return None
            ends_first_run = is_finished and slot == INTERIM
            verdict = trial.judge(
                new.classifier, old.classifier if old else None, score, close_is_enough=ends_first_run
            )
            if verdict.accepted:
                self._switch(FINISHED if is_finished else INTERIM, new, old)
            elif old and is_finished and slot != FINISHED:
                self._save(FINISHED, old)
            if is_finished:
                self._remove(INTERIM)
        level = logging.WARNING if is_finished and not verdict.accepted else logging.INFO
        _log.log(level, "site %s %s%s", self._name, verdict, "" if is_finished else " (interim)")
        self._on_verdict(verdict)
        return verdict

    def adopt(self, model: bytes) -> None:
        """Switch to a site's finished `model` that the caller has tried, and keep the previous one."""
        with self._only_writer():
            self._switch(FINISHED, _Kept.open(model, "the new model"), self._in_use()[1])
            self._remove(INTERIM)

    def _switch(self, slot: Slot, new: _Kept, old: _Kept | None) -> None:
        if old and old.content != new.content:
            self._save(PREVIOUS, old)
        self._save(slot, new)

    def roll_back(self, *, or_to_none: bool = False) -> None:
        """Swap the model in use and the previous one, so that doing it again undoes it.

        With `or_to_none`, a first model becomes the previous one, and none is in use.
        """
        with self._only_writer():
            slot, current = self._in_use()
            if (previous := self._models.get(PREVIOUS)) is None:
                if not (or_to_none and slot and current):
                    raise InputError(f"site {self._name} has no usable previous model to go back to")
                self._save(PREVIOUS, current)
                self._remove(slot)
                return
            if current is None or slot is None or slot == PREVIOUS:
                self._save(FINISHED, previous)
                return
            spare = self._path(".swapped.onnx")
            if spare:  # A power cut between the two steps then loses neither model.
                write_atomically(spare, current.content)
            self._save(slot, previous)
            self._save(PREVIOUS, current)
            if spare:
                spare.unlink()

    def _in_use(self) -> tuple[Slot | None, _Kept | None]:
        """The previous model stands in only for a damaged one."""
        with self._reading:
            for slot in (FINISHED, INTERIM, PREVIOUS):
                self._follow_file(slot)
            for slot in (FINISHED, INTERIM):
                if slot in self._models:
                    return slot, self._models[slot]
            if PREVIOUS in self._models and (self._is_damaged(FINISHED) or self._is_damaged(INTERIM)):
                return PREVIOUS, self._models[PREVIOUS]
            return None, None

    def _is_damaged(self, slot: Slot) -> bool:
        return self._seen.get(slot) is not None and slot not in self._models

    def _follow_file(self, slot: Slot) -> None:
        path = self._path(slot)
        if path is None or (stamp := _stamp(path)) == self._seen.get(slot):
            return
        self._seen[slot] = stamp
        self._models.pop(slot, None)
        if stamp is not None:
            try:
                self._models[slot] = _Kept.open(read_bytes(path, MAX_MODEL_BYTES), str(path))
            except InputError as error:
                _log.warning("going on without a damaged model: %s", error)

    def _save(self, slot: Slot, kept: _Kept) -> None:
        with self._reading:
            if path := self._path(slot):
                if self._is_damaged(slot) and path.is_file():  # It may only be from a newer release.
                    with contextlib.suppress(InputError):
                        content = read_bytes(path, MAX_MODEL_BYTES)
                        write_atomically(path.with_suffix(".damaged"), content)
                write_atomically(path, kept.content)
                self._seen[slot] = _stamp(path)
                if slot == FINISHED:
                    _log.info("saved %s", path)
            self._models[slot] = kept

    def _remove(self, slot: Slot) -> None:
        with self._reading:
            self._models.pop(slot, None)
            self._seen.pop(slot, None)
            if path := self._path(slot):
                path.unlink(missing_ok=True)

    def _path(self, suffix: str) -> Path | None:
        return self._folder / (self._name + suffix) if self._folder else None

    def _made_own(self, fleets: _Kept, trial: ModelTrial) -> _Kept:
        from onnx import helper, load_model_from_string

        graph, classifier = load_model_from_string(fleets.content), fleets.classifier
        own = classifier.card.model_copy(update={"site": self._name, "patterns": trial.patterns(classifier)})
        helper.set_model_props(graph, own.metadata)
        return _Kept.open(graph.SerializeToString(deterministic=True), "the new model")

    @contextlib.contextmanager
    def _only_writer(self) -> Iterator[None]:
        lock = self._folder and FileLock(self._folder / f".{self._name}.lock", timeout=_LOCK_WAIT_S)
        try:
            with self._writing, lock or contextlib.nullcontext():
                yield
        except OSError as error:
            raise RisfleetError(
                f"cannot save a model in {self._folder}: {error.strerror or error}"
            ) from error


def _stamp(path: Path) -> object:
    """Changes whenever the file does; None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def roll_back(folder: Path | str, name: str | None = None) -> str:
    """Take site `name`, or the only one in `folder`, back to its previous model. Returns its name."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder; give the controller's --out")
    names = sorted(path.name.removesuffix(PREVIOUS) for path in folder.glob(f"*{PREVIOUS}"))
    if not names:
        raise InputError(f"{folder} holds no previous model; a site has one once it has switched")
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        raise InputError(f"give --site with one that has a previous model in {folder}: {', '.join(names)}")
    KeptModels(name, folder).roll_back()
    return name
