"""Samples that the user has made ready: features and labels as `.npy` files."""

from pathlib import Path

import numpy as np

from ..data.array_files import read_array
from ..data.file_sets import described, existing_files
from ..data.sweep_index import Groups
from ..models.features import Features
from ..ps.messages import Costs, Description, Moments, Survey
from ..radio.settings import MAX_PATTERNS
from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .samples import Part, Samples, split_data
from .settings import Site


class LabelledData:
    def __init__(self, site: Site) -> None:
        files, labels = existing_files(site.settings.data_files), site.settings.labels
        assert labels
        parts = list(map(_read_features, files))
        if len({part.shape[1] for part in parts}) > 1:
            raise InputError(f"{described(files)}: the files differ in their number of features")
        self._features = features = np.concatenate(parts)
        self._labels = _read_labels(labels, len(features))
        groups = Groups.of_files(files, list(map(len, parts))) if files[1:] else None
        split = split_data(site, np.arange(len(features)), groups)
        self._rows = split.rows
        train = self._features[split.rows["train"]]
        self.description = Description(
            site=site.name,
            observation="features",
            feature_count=features.shape[1],
            pattern_names=tuple(map(str, range(max(self._labels.max() + 1, 2)))),
            moments=Moments(means=train.mean(axis=0, dtype=float), deviations=train.std(axis=0, dtype=float)),
            train_samples=len(train),
            test_samples=len(split.rows["test"]),
            notes=(split.note,),
        )

    def survey(self, request: Survey) -> Costs:
        raise InputError("ready-made features have no probes")

    def samples(self, features: Features, part: Part) -> Samples:
        return Samples(self._features[self._rows[part]], labels=self._labels[self._rows[part]])

    def patterns(self, features: Features) -> None:
        return None


def _read_features(path: Path) -> Floats:
    features = read_array(path)
    if features.ndim != 2 or features.dtype.kind == "c" or not features.size:
        raise InputError(f"{path}: must be real samples × features, not {features.dtype} {features.shape}")
    if np.abs(features).max() > 1e18:
        raise InputError(f"{path}: holds values too large to train on in float32")
    return features.astype(np.float32)


def _read_labels(path: Path, count: int) -> Indices:
    labels = read_array(path)
    if labels.ndim == 2 and len(labels) == count and labels.shape[1] > 1:
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise InputError(f"{path}: rows of labels must be one-hot")
        labels = labels.argmax(axis=1)
    if labels.size != count:
        raise InputError(f"{path}: has {labels.size:,} labels for {count:,} samples")
    if not (valid := np.isin(labels.ravel(), np.arange(MAX_PATTERNS))).all():
        odd = labels.ravel()[valid.argmin()]
        raise InputError(f"{path}: label {odd} is not a whole number from 0 to {MAX_PATTERNS - 1:,}")
    return labels.ravel().real.astype(np.intp)
