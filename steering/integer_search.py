"""A board's search: the host's own strategies, on an image's integers, one reading at a time."""

from collections.abc import Generator

import numpy as np

from ..models.features import ProbeFeatures, spread_readings
from ..models.image import Image
from ..support.arrays import Floats, Indices
from ..support.probe import Probe
from .adaptive import AskAgain
from .model_choice import ProbeAndCheck
from .strategy import Reading, SiteKnowledge, Strategy


def integer_search(image: Image, checks: int) -> Generator[int, int, int]:
    """Yields the row to read next, is sent its reading in hundredths of a dBm, and returns the choice.

    firmware/core/search.c must do the same to the bit. Only a model with fixed probes uses `checks`.
    """
    readings_cdbm: list[int] = []
    strategy = adaptive_in_integers(image) if image.plan else _fixed_in_integers(image, checks, readings_cdbm)
    steps = strategy.run(1)
    try:
        request = next(steps)
        while True:
            rows, first = np.asarray(request), len(readings_cdbm)
            for row in rows.ravel().tolist():
                readings_cdbm.append((yield row))
            request = steps.send(Reading(np.array(readings_cdbm[first:], float).reshape(rows.shape), 0.0))
    except StopIteration as end:
        return int(end.value[0])


def adaptive_in_integers(image: Image) -> Strategy:
    """An adaptive image's search, for a batch of receivers whose readings come in hundredths of a dBm."""
    network, table, plan = image.network, image.network.feature_table, image.plan
    assert table
    assert plan

    def advice(rows: Indices, read_cdbm: Floats) -> Indices:
        levels = spread_readings(rows, read_cdbm, plan.pattern_count, network.sizes[0], table.of_drop)
        return network.scores(levels.astype(np.int64))

    return AskAgain(SiteKnowledge(plan.pattern_count), plan.opening, plan.max_readings, advice)


def _fixed_in_integers(image: Image, checks: int, readings_cdbm: list[int]) -> Strategy:
    """Its network takes the first of `readings_cdbm`, in place of the strategy's features."""
    network, table = image.network, image.network.feature_table
    assert table
    inputs, classes = network.sizes[0], network.sizes[-1]

    def scores(_: Floats) -> Floats:
        return network.scores(table.levels(np.array([readings_cdbm[:inputs]]))).astype(float)

    # An image knows a probe by its states alone, so one that is a pattern of the codebook counts as that.
    first_alike = {image.pattern(index): Probe.single(index) for index in reversed(range(classes))}
    some_sum = Probe(beams=(0, 0), phases_deg=(0, 0))
    probes = tuple(first_alike.get(image.pattern(classes + index), some_sum) for index in range(inputs))
    features = ProbeFeatures(probes=probes, checks=checks, floor_db=1, scale=1, offset=0)
    return ProbeAndCheck(SiteKnowledge(classes), features, scores)
