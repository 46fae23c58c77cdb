"""Whether a well-formed reply is a believable answer to its request."""

import math

import numpy as np

from ..support.arrays import Floats
from . import messages as m

MAX_FEATURES = 2**18
MAX_LOSS = 100.0
MAX_CHANGE = 4.0
"""The furthest that local steps may move the weights, in multiples of their length (plus 1)."""


def problem(request: m.Request, reply: m.Reply, prepare: m.Prepare | None) -> str | None:
    """What is wrong with `reply`, if anything."""
    match request, reply:
        case m.Train(), m.Update():
            return _update_problem(request, reply)
        case m.Measure(), m.Loss():
            return _loss_problem(reply.loss)
        case m.Survey(), m.Costs():
            if len(reply.sums) != len(request.candidates) or not np.isfinite(reply.sums).all():
                return f"it must give {len(request.candidates)} finite costs"
        case m.Tune(), m.Tuned() if prepare:
            return _tuned_problem(request, reply, prepare)
        case (m.Prepare(), m.Ready()) | (m.Evaluate(), m.Evaluation()):
            pass
        case _:
            return f"{reply.kind} is no answer to {request.kind}"
    return None


def description_problem(description: m.Description) -> str | None:
    """How a description contradicts itself, if it does."""
    if (description.feature_count is None) != (description.observation == "probes"):
        return "feature_count must be given, except for probes"
    if description.feature_count is not None and not 1 <= description.feature_count <= MAX_FEATURES:
        return f"feature_count must be from 1 to {MAX_FEATURES:,}"
    if description.directions_deg and len(description.directions_deg) != len(description.pattern_names):
        return "it must give one direction for each pattern"
    if moments := description.moments:
        vectors = moments.means, moments.deviations
        if any(
            len(vector) != description.feature_count or not np.isfinite(vector).all() for vector in vectors
        ):
            return "its moments must be one finite number for each feature"
    return None


def _update_problem(request: m.Train, update: m.Update) -> str | None:
    if found := _weights_problem(request.weights, update.weights, MAX_CHANGE):
        return found
    if request.snapshot_step is not None and (
        found := _weights_problem(request.weights, update.snapshot, MAX_CHANGE)
    ):
        return f"in its snapshot, {found}"
    vectors = update.vectors or {}
    if (lengths := {name: len(vector) for name, vector in vectors.items()}) != (request.returns or {}):
        return f"it returns vectors of {lengths!s:.300} where {request.returns or 'none'} were asked for"
    if not all(np.isfinite(vector).all() for vector in vectors.values()):
        return "its extra vectors are not finite"
    if request.dual is not None:
        low, high = request.dual * (1 - 1e-6), request.dual * math.exp(min(request.dual_step * MAX_LOSS, 700))
        if update.dual is None or not low <= update.dual <= high * (1 + 1e-6):
            return f"its dual of {update.dual} is outside {low:.6g} to {high:.6g}"
    return _loss_problem(update.loss) if request.report_loss else None


def _tuned_problem(request: m.Tune, tuned: m.Tuned, prepare: m.Prepare) -> str | None:
    units = sum(prepare.sizes[:-1])
    if any(ranges and len(ranges.low) != units for ranges in (tuned.global_ranges, tuned.ranges)):
        return f"its ranges must cover {units} features and hidden units"
    patterns = prepare.features.listed_count(prepare.sizes[-1])
    if tuned.patterns and len(tuned.patterns.states) != patterns:
        return f"it must give {patterns} patterns, for the codebook and the probes"
    if tuned.weights is None:
        return None
    return _weights_problem(request.weights, tuned.weights, MAX_CHANGE * (request.schedule.rounds + 1))


def _weights_problem(sent: Floats, returned: Floats | None, max_change: float) -> str | None:
    if returned is None or len(returned) != len(sent):
        return f"it has {0 if returned is None else len(returned)} weights where the model has {len(sent)}"
    with np.errstate(all="ignore"):
        change = returned - sent
    moved, length = math.sqrt(np.vdot(change, change)), math.sqrt(np.vdot(sent, sent))
    if moved <= max_change * (length + 1):
        return None
    if not np.isfinite(returned).all():
        return "its weights are not finite"
    return f"its weights moved by {moved:.3g}, from a length of {length:.3g}"


def _loss_problem(loss: float | None) -> str | None:
    return (
        None
        if loss is not None and 0 <= loss <= MAX_LOSS
        else f"its loss of {loss} is outside 0 to {MAX_LOSS:g}"
    )
