"""The user's own network as one self-contained ONNX file."""

import logging
import warnings

import numpy as np
import torch
from onnx import ModelProto, helper, numpy_helper
from torch import nn

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.user_code import blamed_on, short_reference
from .card import ModelCard
from .runtime import Classifier
from .torch_network import TorchNetwork

_OPSET = 18


class _Scaled(nn.Module):
    def __init__(self, module: nn.Module, scaling: tuple[Floats, Floats] | None) -> None:
        super().__init__()
        self.module = module
        self.scaling = scaling and [torch.tensor(values) for values in scaling]

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.module(
            features * self.scaling[0] + self.scaling[1] if self.scaling else features
        )
        return scores


class TorchExporter:
    """Capturing a module's graph takes seconds, so it is done once, and each export fills in its weights.

    With `scaling`, the module is given gains·features + shifts.
    """

    def __init__(self, network: TorchNetwork, weights: Floats, scaling: tuple[Floats, Floats] | None) -> None:
        self._network, self._scaling = network, scaling
        self._name = short_reference(network.reference)
        trial = np.random.default_rng(0).standard_normal((16, network.sizes[0]), np.float32)
        self._trial = (trial - scaling[1]) / scaling[0] if scaling else trial
        self._model = self._capture(_Scaled(network.module_at(weights), scaling).eval())
        if self._model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
            raise InputError(
                f"{self._name} fixes the batch size; write x.shape[0], not len(x), and do not branch on it"
            )

    def _capture(self, module: nn.Module) -> ModelProto:
        logging.disable(logging.CRITICAL)  # torch logs pages of its own state, whether or not it succeeds.
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.onnx.export(
                    module,
                    (torch.tensor(self._trial[:2]),),
                    dynamo=True,
                    optimize=False,  # It would fold weights together, and so lose their names.
                    verbose=False,
                    opset_version=_OPSET,
                    input_names=["features"],
                    output_names=["scores"],
                    dynamic_shapes=({0: torch.export.Dim("n")},),
                )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(f"torch cannot export {self._name} to ONNX: {cause:.300}") from error
        finally:
            logging.disable(logging.NOTSET)
        assert program
        model: ModelProto = program.model_proto
        graph = model.graph
        # These hold lines of the user's source, with its paths.
        for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
            part.ClearField("metadata_props")
        return model

    def export(self, weights: Floats, card: ModelCard) -> bytes:
        """Like `export_onnx`. The file is checked against torch."""
        module = _Scaled(self._network.module_at(weights), self._scaling).eval()
        tensors = dict(module.named_parameters(remove_duplicate=False)) | dict(
            module.named_buffers(remove_duplicate=False)
        )
        for stored in self._model.graph.initializer:
            if stored.name in tensors:
                stored.CopyFrom(numpy_helper.from_array(tensors[stored.name].detach().numpy(), stored.name))
        helper.set_model_props(self._model, card.metadata)
        exported = bytes(self._model.SerializeToString(deterministic=True))

        with blamed_on(self._network.reference), torch.no_grad():
            expected = module(torch.tensor(self._trial)).numpy()
            found = Classifier(exported, self._name).scores(self._trial)
            same = np.allclose(found, expected, 0, 0.01 * np.abs(expected).max() + 1e-4)
        if not same:
            raise InputError(
                f"{self._name} gives other scores as ONNX than in torch; in eval mode, `forward` must "
                "not be random, nor branch on its input"
            )
        return exported
