"""What the sites of a fleet must have in common, and how one of them differs."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from .messages import Description, Moments, Prepare

_DIRECTION_TOLERANCE_DEG = 1e-3


def common_description(descriptions: Sequence[Description]) -> Description:
    """The description that most sites share, so that one odd site cannot shut the others out."""

    def signature(description: Description) -> object:
        # A site's labels need not reach the last class.
        names = () if description.observation == "features" else description.pattern_names
        return description.observation, description.feature_count, names

    usual = Counter(map(signature, descriptions)).most_common(1)[0][0]
    alike = [description for description in descriptions if signature(description) == usual]
    directions = Counter(each.directions_deg for each in alike if each.directions_deg).most_common(1)
    widest = max(alike, key=lambda description: len(description.pattern_names))
    update = {"directions_deg": directions[0][0] if directions else None, "moments": _pooled_moments(alike)}
    return widest.model_copy(update=update)


def _pooled_moments(descriptions: Sequence[Description]) -> Moments | None:
    moments = [description.moments for description in descriptions if description.moments]
    if not moments:
        return None
    means = np.array([each.means for each in moments], float)
    variances = np.array([each.deviations for each in moments], float) ** 2
    mean, deviation = means.mean(axis=0), np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    return Moments(means=mean, deviations=np.where(deviation > 1e-6 * abs(mean), deviation, abs(mean) + 1))


def difference(fleet: Description, site: Description, prepare: Prepare | None) -> str | None:
    """Why `site` cannot train with `fleet`, if it cannot. Their bit patterns may differ freely."""
    if site.observation != fleet.observation:
        return f"it observes {site.observation!r} where the fleet observes {fleet.observation!r}"
    if site.feature_count != fleet.feature_count:
        hint = "; the channel observation needs equal element counts" * (site.observation == "channel")
        return f"it has {site.feature_count} features where the fleet has {fleet.feature_count}{hint}"
    own, theirs = site.pattern_names, fleet.pattern_names
    if len(own) > len(theirs) or (len(own) < len(theirs) and site.observation != "features"):
        odd = next(iter(sorted(set(own) ^ set(theirs))), own[-1])
        return f"it has {len(own)} patterns where the fleet has {len(theirs)}; only one of them has {odd!r}"
    for name, usual in zip(own, theirs, strict=False):
        if name != usual:
            return f"it has pattern {name!r} where the fleet has {usual!r}"
    if site.directions_deg and fleet.directions_deg:
        for name, aim, usual_aim in zip(own, site.directions_deg, fleet.directions_deg, strict=False):
            if max(abs(aim[0] - usual_aim[0]), abs(aim[1] - usual_aim[1])) > _DIRECTION_TOLERANCE_DEG:
                return (
                    f"its pattern {name} aims at ({aim[0]:g}°, {aim[1]:g}°) "
                    f"where the fleet's aims at ({usual_aim[0]:g}°, {usual_aim[1]:g}°)"
                )
    return prepare.features.misfit(site.recorded_probes) if prepare else None
