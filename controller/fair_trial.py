"""A trial that stays fair when a table has grown.

The samples are then split anew, so the old model has trained on some that are now held out, and looks better
than it is. A site therefore remembers what each of its models trained on.
"""

import contextlib
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgpack
import numpy as np

from ..models.features import Features
from ..models.runtime import Classifier
from ..ps.messages import Score
from ..steering.model_choice import Model
from ..support.files import write_atomically
from .channel_data import SimulatedData
from .model_trial import ModelTrial, Verdict
from .samples import Part, Samples, SiteData
from .settings import Site

_FEWEST_UNSEEN = 20
_MODELS_REMEMBERED = 4
_MARK_BYTES = 8


class TrainingMemory:
    """For the last few models, a mark of each sample that they trained on. Its loss favours the old one."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._marks: dict[bytes, bytes] = {}
        if path:
            with contextlib.suppress(OSError, ValueError, TypeError):
                self._marks = {key: bytes(marks) for key, marks in msgpack.unpackb(path.read_bytes())}

    def recall(self, model: Model) -> set[bytes]:
        if (key := _key(model)) not in self._marks:
            return set()
        marks = self._marks[key] = self._marks.pop(key)  # The model in use is the last to be forgotten.
        return {marks[at : at + _MARK_BYTES] for at in range(0, len(marks), _MARK_BYTES)}

    def remember(self, model: Model, train: Samples) -> None:
        self._marks.setdefault(_key(model), b"".join(_marks(train)))
        self._marks = dict(list(self._marks.items())[-_MODELS_REMEMBERED:])
        if self._path:
            write_atomically(self._path, msgpack.packb(list(self._marks.items())))


def _key(model: Model) -> bytes:
    """A model is known by how it answers."""
    assert isinstance(model, Classifier)
    scores = model.scores(np.ones((1, model.feature_count), np.float32))
    return hashlib.sha256(scores.tobytes()).digest()


def _marks(samples: Samples) -> list[bytes]:
    rows = samples.features if samples.readings_dbm is None else samples.readings_dbm
    return [hashlib.blake2b(row.tobytes(), digest_size=_MARK_BYTES).digest() for row in rows]


class _Unseen:
    """A site's data, less the held-out samples whose marks are among `seen`."""

    def __init__(self, data: SiteData, seen: set[bytes]) -> None:
        self._data, self._seen = data, seen

    def samples(self, features: Features, part: Part) -> Samples:
        samples = self._data.samples(features, part)
        rows = (
            np.array([mark not in self._seen for mark in _marks(samples)]) if part == "test" else slice(None)
        )
        return Samples(**{name: array[rows] for name, array in vars(samples).items() if array is not None})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._data, name)


class FairTrial(ModelTrial):
    """A new model that loses on all held-out samples may still win on those that neither trained on."""

    def __init__(self, site: Site, data: SiteData, memory: TrainingMemory) -> None:
        super().__init__(site, data)
        self._memory = memory

    def judge(
        self, new: Model, old: Model | None, score: Score | None = None, *, close_is_enough: bool = False
    ) -> Verdict:
        verdict, features = super().judge(new, old, score, close_is_enough=close_is_enough), new.card.features
        if isinstance(self._data, SimulatedData):
            return verdict
        if old and (seen := self._memory.recall(old)) and not verdict.accepted:
            unseen = cast("SiteData", _Unseen(self._data, seen))
            count = len(unseen.samples(features, "test").features)
            if _FEWEST_UNSEEN <= count < self._data.description.test_samples:
                verdict = ModelTrial(self._site, unseen).judge(new, old, close_is_enough=close_is_enough)
                verdict = replace(verdict, rival=f"{verdict.rival}, on the {count:,} that neither trained on")
        if verdict.accepted:
            self._memory.remember(new, self._data.samples(features, "train"))
        return verdict
