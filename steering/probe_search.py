"""Chooses the fleet's probes. Sites say only what each candidate would cost them, summed over samples."""

from collections.abc import Generator, Sequence

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.probe import MAX_BEAMS, Probe
from .settings import ObservationSettings

_CANDIDATES = 96
_TABLE_PASSES = 4
"""A table offers few patterns and few sweeps, so a longer search would only fit its noise."""
_SINGLE_CANDIDATES = 256
"""Fewer would be faster in proportion, but find worse probes."""
_OPENING_PASSES = 2
_SPARE_SHARE = 0.7
"""Beside its opening, an adaptive model has this many more probes for when it is lost."""
_MOST_SPARE = 16
_PATTERNS_PER_BEAM = 16
_MOST_PATTERNS_SEARCHED = 1024
"""Past this a survey's few receivers say little, and its sums of many beams take long."""

type Search = Generator[tuple[tuple[Probe, ...], tuple[Probe, ...]], Floats, tuple[Probe, ...]]
"""It yields the probes so far and candidates for one more, and is sent the dB that each would lose."""


def search_adaptive_probes(
    observation: ObservationSettings,
    patterns: int,
    tables: Sequence[Sequence[Probe]],
    rng: np.random.Generator,
) -> Search:
    """An adaptive model's opening, and then its spare probes. Tables have only what they recorded."""
    count = observation.opening_count(patterns)
    if len(recorded := _recorded_by_all(tables)) >= count:
        return tuple(recorded)
    if tables:
        passes = min(observation.search_passes, _OPENING_PASSES)
        return (yield from _search(count, 1, passes, patterns, tables, rng))
    usual = max(patterns // max(_PATTERNS_PER_BEAM, count), 2)
    beams = min(observation.beams_per_probe or usual, patterns, MAX_BEAMS)
    spare = min(round(_SPARE_SHARE * count), _MOST_SPARE)
    if patterns > _MOST_PATTERNS_SEARCHED:
        return _dealt(count + spare, beams, patterns, rng)
    chosen = yield from _search(count, beams, observation.search_passes, patterns, tables, rng)
    for _ in range(spare):
        candidates = tuple(_random_probe(patterns, beams, rng) for _ in range(_CANDIDATES))
        chosen += (candidates[(yield chosen, candidates).argmin()],)
    return chosen


def search_probes(
    observation: ObservationSettings,
    patterns: int,
    tables: Sequence[Sequence[Probe]],
    rng: np.random.Generator,
) -> Search:
    """Fixed probes: sums of beams; or, given those that `tables` hold, the best of those and `patterns`."""
    assert observation.probes
    assert observation.beams_per_probe
    return _search(
        observation.probes, observation.beams_per_probe, observation.search_passes, patterns, tables, rng
    )


def _recorded_by_all(tables: Sequence[Sequence[Probe]]) -> list[Probe]:
    return [probe for probe in tables[0] if all(probe in table for table in tables)] if tables else []


def _dealt(count: int, beams: int, patterns: int, rng: np.random.Generator) -> tuple[Probe, ...]:
    """Probes that share the beams out like cards, so that all directions are covered alike."""
    deck = np.concatenate([rng.permutation(patterns) for _ in range(-(-count * beams // patterns))])
    return tuple(
        Probe(beams=hand.tolist(), phases_deg=rng.integers(360, size=beams).tolist())
        for hand in deck[: count * beams].reshape(count, beams)
    )


def _search(
    count: int,
    beams: int,
    passes: int,
    patterns: int,
    tables: Sequence[Sequence[Probe]],
    rng: np.random.Generator,
) -> Search:
    recorded = _recorded_by_all(tables)
    if len(recorded) == count:
        return tuple(recorded)

    pool = (
        recorded if len(recorded) > count else recorded + [Probe.single(index) for index in range(patterns)]
    )
    if tables and len(pool) < count:
        raise InputError(f"observation.probes is {count}, but the tables hold only {len(pool)} patterns")
    beams = min(beams, patterns)
    chosen = [] if tables else [_random_probe(patterns, beams, rng) for _ in range(count)]
    tries_all = bool(tables) and len(pool) <= _SINGLE_CANDIDATES
    best_beside: dict[tuple[Probe, ...], Probe] = {}

    # Each probe in turn gives way to the best candidate. For tables, the first pass builds the set greedily.
    for _ in range(min(passes, _TABLE_PASSES) if tables else passes):
        before = set(chosen)
        for _ in range(count):
            current = [chosen.pop(0)] if len(chosen) == count else []
            if current and best_beside.get(tuple(chosen)) == current[0]:
                chosen += current
                continue
            rivals = (
                _from_pool(pool, chosen + current, rng) if tables else _variations(current[0], patterns, rng)
            )
            candidates = current + rivals
            losses_db = yield tuple(chosen), tuple(candidates)
            best = candidates[losses_db.argmin()]
            if tries_all:
                best_beside[tuple(chosen)] = best
            chosen.append(best)
        if tries_all and set(chosen) == before:
            break
    return tuple(chosen)


def _from_pool(pool: Sequence[Probe], taken: Sequence[Probe], rng: np.random.Generator) -> list[Probe]:
    drawn = sorted(rng.permutation(len(pool))[:_SINGLE_CANDIDATES])
    return [pool[index] for index in drawn if pool[index] not in taken]


def _random_probe(patterns: int, beams: int, rng: np.random.Generator) -> Probe:
    indices, phases_deg = rng.choice(patterns, beams, replace=False), rng.integers(360, size=beams)
    return Probe(beams=indices.tolist(), phases_deg=phases_deg.tolist())


def _variations(probe: Probe, patterns: int, rng: np.random.Generator) -> list[Probe]:
    """`probe` with one or two of its beams turned in phase or replaced."""
    shape = _CANDIDATES, len(probe.beams)
    changed = rng.random(shape).argsort(axis=1) < rng.integers(1, 3, (_CANDIDATES, 1))
    replaced = changed & (rng.random(shape) < 0.75)
    beams = np.where(replaced, rng.integers(patterns, size=shape), probe.beams)
    phases_deg = np.where(changed, rng.integers(360, size=shape), probe.phases_deg)
    return [Probe(beams=b, phases_deg=p) for b, p in zip(beams.tolist(), phases_deg.tolist(), strict=True)]
