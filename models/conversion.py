"""From an ONNX file to a board's image, with a measure of what quantisation cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..data.array_files import load_features
from ..support.arrays import Floats, Indices, bits_for
from ..support.errors import InputError
from ..support.seeding import random_stream
from .card import ModelCard
from .dense import Dense, float_scores, layer_sizes
from .features import AdaptiveFeatures, ProbeFeatures, ReadingFeatures
from .image import MAX_PATTERN_BYTES, Image, Notes, SearchPlan, SurfaceShape
from .integer import KNOT_SPACING, TABLE_KNOTS, FeatureTable, IntegerNetwork, check_sizes
from .mounting import Mounting
from .onnx_import import import_onnx
from .onnx_quantised import without_idle_ranges
from .quantise import Calibration, Quantised, quantise

MIN_AGREEMENT = 0.95
MIN_SAMPLES = 16
_SAMPLES_USED = 8000
_BEAM_TO_SCATTER = 2.5
_STAND_IN_SEARCHES = 1500
_NEARLY_AS_GOOD = 0.1
"""An adaptive search often has several equal ways on, so one that promises a tenth less still agrees."""


@dataclass(frozen=True, eq=False)
class Conversion:
    image: Image
    notes: Notes
    agreement: float
    """How often int8 and float choose alike, on samples that did not guide the rounding."""
    test_levels: Indices
    """(n, F): those samples, as a board takes them."""
    calibrated: bool
    """False where the samples were made up from the model's metadata."""
    mounting: tuple[Mounting, ...] = ()
    """The boards of the model's site, which the image's patterns have yet to follow."""


def convert(
    model: Path | str, calibration: Path | str | ArrayLike | None = None, min_agreement: float = MIN_AGREEMENT
) -> Conversion:
    """Quantise an ONNX MLP. `calibration` holds typical features; risfleet's own models need none.

    Raises `InputError` if the model is no MLP, or if int8 agrees with float less than `min_agreement`.
    """
    imported = import_onnx(Path(model))
    sizes, card = layer_sizes(imported.layers), imported.card
    probing = card.features if card and isinstance(card.features, ReadingFeatures) else None
    if card and (
        card.features.output_count(len(card.pattern_names)) != sizes[-1]
        or (probing and probing.input_count != sizes[0])
    ):
        raise InputError(f"{model}: its metadata describes another network than the one it holds")
    layers, plan, known = list(imported.layers), None, _known_ranges(card, sizes)
    if isinstance(probing, AdaptiveFeatures):
        plan = SearchPlan(probing.pattern_count, probing.opening, probing.max_readings)
        layers[-1] = replace(
            layers[-1], bias=layers[-1].bias + np.eye(1, sizes[-1], sizes[-1] - 1)[0] * probing.stop_bias
        )
    if calibration is not None:
        samples = load_features(calibration, sizes[0])
        if len(samples) < MIN_SAMPLES or not np.ptp(samples, axis=0).any():
            raise InputError(
                f"calibration needs at least {MIN_SAMPLES} unlike samples; a few hundred are better"
            )
    elif card and (probing or known):
        samples = _stand_in_samples(card, known, layers)
    else:
        raise InputError(
            f"{model}: does not say what range its features have; give typical ones "
            f"(n × {sizes[0]}) with --calibration FEATURES.npy"
        )

    if imported.run_quantised:
        layers = without_idle_ranges(layers, samples[:_SAMPLES_USED])
        check_sizes(layer_sizes(layers))
    extremes = [samples.min(axis=0), samples.max(axis=0), *known[:2]]
    if probing:
        extremes += [np.full(sizes[0], value) for value in probing.of_drop(np.array([0, probing.floor_db]))]
    if plan:  # What is unread must have level 0, so the range is centred.
        extremes += [np.full(sizes[0], sign * np.abs(extremes).max()) for sign in (-1, 1)]
    shuffled = samples[random_stream(0, "calibration").permutation(len(samples))[:_SAMPLES_USED]]
    guides, tests = shuffled[::2], shuffled[1::2]
    ranges = Calibration(guides, np.min(extremes, axis=0), np.max(extremes, axis=0), known[2:])
    quantised = quantise(layers, ranges, common_scale=probing is not None)
    checks = probing.checks if isinstance(probing, ProbeFeatures) else 0
    notes = Notes(
        quantised.offsets, quantised.steps, plan.pattern_count if plan else sizes[-1], imported.labels, checks
    )
    network = IntegerNetwork(quantised.layers, _feature_table(probing, quantised) if probing else None)

    levels = notes.levels(tests)
    wanted = float_scores(layers, tests)
    if imported.run_quantised and (theirs := imported.run_quantised(tests)).shape == wanted.shape:
        wanted = theirs
    chosen = wanted[np.arange(len(tests)), network.scores(levels).argmax(axis=1)]
    agreement = float(np.mean(chosen >= wanted.max(axis=1) - (_NEARLY_AS_GOOD if plan else 0)))
    if agreement < min_agreement:
        raise InputError(
            f"{model}: quantisation ruins it: int8 and float agree on {agreement:.1%} of samples, "
            f"under {min_agreement:.1%}; check that --calibration is typical, or retrain with weight decay"
        )
    image = Image(network, notes.encode(), *_patterns(card, str(model)), plan)
    mounting = (card.patterns.mounting if card and card.patterns else None) or ()
    return Conversion(image, notes, agreement, levels, calibration is not None, mounting)


def _known_ranges(card: ModelCard | None, sizes: tuple[int, ...]) -> list[Floats]:
    """The features' lows, their highs, and each hidden layer's highs, as far as the card has them."""
    if not card or not card.ranges or len(card.ranges.low) not in (sizes[0], sum(sizes[:-1])):
        return []
    highs = np.split(np.array(card.ranges.high), np.cumsum(sizes[:-1]))
    return [np.array(card.ranges.low[: sizes[0]]), *(high for high in highs if len(high))]


def _stand_in_samples(card: ModelCard, known: list[Floats], layers: Sequence[Dense]) -> Floats:
    """Raw samples never leave a site, so make up ones like them."""
    rng = random_stream(0, "stand-in samples")
    if isinstance(card.features, AdaptiveFeatures):
        return _stand_in_searches(card, card.features, layers, rng)
    if not isinstance(card.features, ProbeFeatures):
        return known[0] + (known[1] - known[0]) * rng.beta(3, 3, (_SAMPLES_USED, len(known[0])))
    fields = rng.normal(size=(_SAMPLES_USED, len(card.features.probes), 2)) @ [1, 1j]
    if card.patterns:
        # Beside that scatter, each receiver gets the wave that one of the codebook's patterns suits best.
        state_count = card.patterns.state_count
        phases = np.exp(2j * np.pi * np.arange(state_count) / state_count)
        codebook, probes = np.split(card.patterns.states, [len(card.pattern_names)])
        beams = rng.choice(phases.conj()[codebook] @ phases[probes].T, _SAMPLES_USED)
        fields += _BEAM_TO_SCATTER * beams / np.maximum(np.abs(beams).mean(axis=1, keepdims=True), 1)
    return card.features.make(20 * np.log10(np.abs(fields))).astype(np.float64)


def _stand_in_searches(
    card: ModelCard, features: AdaptiveFeatures, layers: Sequence[Dense], rng: np.random.Generator
) -> Floats:
    """The network's inputs at each step, as it searches for made-up receivers."""
    count, stop = _STAND_IN_SEARCHES, features.input_count - 1
    fields = rng.normal(size=(count, stop, 2)) @ [1, 1j]
    if card.patterns:
        phases = np.exp(2j * np.pi * card.patterns.states / card.patterns.state_count)
        beams = rng.choice(phases[: features.pattern_count].conj() @ phases.T, count)
        fields += _BEAM_TO_SCATTER * beams / np.maximum(np.abs(beams).mean(axis=1, keepdims=True), 1)
    sweeps_dbm, rows, inputs = 20 * np.log10(np.abs(fields)), np.tile(features.opening, (count, 1)), []
    while len(rows) and rows.shape[1] < features.max_readings:
        inputs.append(features.inputs(rows, np.take_along_axis(sweeps_dbm, rows, 1)))
        scores = float_scores(layers, inputs[-1])
        np.put_along_axis(scores, rows, -np.inf, 1)
        going = (wanted := scores.argmax(axis=1)) != stop
        sweeps_dbm, rows = sweeps_dbm[going], np.column_stack([rows, wanted])[going]
    return np.concatenate(inputs, dtype=np.float64)


def _feature_table(probing: ReadingFeatures, quantised: Quantised) -> FeatureTable:
    floor_cdb = max(1, round(100 * probing.floor_db))
    drops_db = np.arange(TABLE_KNOTS) * KNOT_SPACING / FeatureTable.positions_per_cdb(floor_cdb) / 100
    knots = np.rint((probing.of_drop(drops_db) - quantised.offsets[0]) / quantised.steps[0])
    return FeatureTable(floor_cdb, knots.astype(np.int16))


def _patterns(card: ModelCard | None, source: str) -> tuple[SurfaceShape | None, bytes]:
    if not card or not card.patterns:
        return None, b""
    surface = SurfaceShape(card.patterns.rows, card.patterns.columns, bits_for(card.patterns.state_count))
    if not surface.is_supported:
        raise InputError(
            f"{source}: its surface has {surface}, past a board's limit of {8 * MAX_PATTERN_BYTES:,} bits"
        )
    return surface, b"".join(map(surface.pack, card.patterns.states))
