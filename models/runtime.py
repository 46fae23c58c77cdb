"""Runs ONNX files. No other module imports onnxruntime, whose telemetry must be switched off first."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes
from .card import ModelCard

MAX_MODEL_BYTES = 1_000_000_000


def load_runtime() -> Any:
    """The `onnxruntime` module. Importing it starts no thread."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def open_session(model: bytes | Path, source: str = "the model") -> Any:
    """An `onnxruntime.InferenceSession` on one thread. Give a path if the weights lie in a second file."""
    onnxruntime = load_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base.
        raise InputError(f"{source}: not a usable ONNX model: {error}") from error


class Classifier:
    """A model that risfleet exported, ready to run.

    Its `card` holds the file's metadata, such as the site's patterns as `card.codebook` (C, Q).
    """

    def __init__(self, model: bytes, source: str = "the model") -> None:
        self._session = open_session(model, source)
        card = ModelCard.from_metadata(self._session.get_modelmeta().custom_metadata_map, source)
        if card is None:
            raise InputError(f"{source}: has no risfleet metadata; use a model that `risfleet run` wrote")
        self.card = card
        self.path: Path | None = None
        self.feature_count: int = self._session.get_inputs()[0].shape[1]

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read an ONNX file that a run wrote."""
        classifier = cls(read_bytes(Path(path), MAX_MODEL_BYTES), str(path))
        classifier.path = Path(path).absolute()
        return classifier

    def scores(self, features: Floats) -> Floats:
        """One score for each pattern: (n, C) from (n, F)."""
        features = np.asarray(features, np.float32)
        if features.ndim != 2 or features.shape[1] != self.feature_count:
            raise InputError(f"the model takes n × {self.feature_count} features, not {features.shape}")
        scores: Floats = self._session.run(None, {"features": features})[0]
        return scores
