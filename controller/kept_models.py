"""The models that a controller keeps, so that it can steer with no server."""

import logging
from pathlib import Path

from ..models.card import SitePatterns
from ..models.runtime import Classifier
from ..support.errors import RisfleetError
from ..support.files import make_folder, write_atomically

_log = logging.getLogger("risfleet.controller")


class KeptModels:
    """In `folder`, `NAME.onnx` is the finished model, and `NAME.interim.onnx` that of a run under way.

    An interim model never displaces a finished one, since a new run starts from random weights.
    """

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name = name
        self._folder = folder
        self._models: dict[str, Classifier] = {}
        if folder:
            make_folder(folder)
            for suffix in (".onnx", ".interim.onnx"):
                if (path := folder / (name + suffix)).exists():
                    self._models[suffix] = Classifier.load(path)

    @property
    def best(self) -> Classifier | None:
        """The model to steer with. Another thread may ask."""
        return self._models.get(".onnx") or self._models.get(".interim.onnx")

    def keep(self, model: bytes, patterns: SitePatterns | None) -> None:
        """Take a model that the server sent to be tested. The fleet's model gets the site's `patterns`."""
        card, suffix = Classifier(model).card, ".onnx"
        if card.site is None:
            from onnx import helper, load_model_from_string

            graph, suffix = load_model_from_string(model), ".interim.onnx"
            own = card.model_copy(update={"site": self._name, "patterns": patterns})
            helper.set_model_props(graph, own.metadata)
            model = graph.SerializeToString(deterministic=True)
        self._models[suffix] = Classifier(model)
        if self._folder:
            try:
                write_atomically(path := self._folder / (self._name + suffix), model)
            except RisfleetError as error:  # A full disk need not take the site out of the fleet.
                _log.warning("%s", error)
            else:
                if card.site:
                    path.with_name(f"{self._name}.interim.onnx").unlink(missing_ok=True)
                    _log.info("saved %s", path)
