"""The uplink planner as a run's selector: each round, a plan for new simulated channels says who trains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ps.training import Draw
from ...support.seeding import random_stream
from ...uplink.channels import draw_channels, seeded_draws
from ...uplink.model import Outcome, Problem
from ...uplink.settings import UplinkSettings
from ...uplink.solver import Solver
from ..scenario import Scenario


class UplinkSelector:
    """Site k is device k. A plan depends on the seed and the `Draw` alone, so a resumed run repeats it."""

    def __init__(self, scenario: Scenario, settings: UplinkSettings) -> None:
        self._seed = scenario.seed
        self._names = scenario.names
        self._settings = settings
        self._problem = Problem.from_settings(settings, strict=settings.schedule.strict)
        self._solver = Solver(settings.schedule.phase_bits)
        # The first plan may compile the solver, which must not count against a round's deadline.
        self._solver.plan(self._problem, seeded_draws(settings.layout, 1)[0])
        # A DRFA site sends a snapshot along with its model.
        self._models_sent = 2 if scenario.training.algorithm == "drfa" else 1

    def __call__(self, draw: Draw) -> tuple[Sequence[int], Mapping[str, Any]]:
        present, needed = list(draw.present), self._problem.least_participants
        if len(present) < needed:
            return [], {
                "uplink": {"failed": {"convergence": f"{len(present)} sites are up; ε needs {needed}"}}
            }
        upload_bits = 8 * draw.upload_bytes * self._models_sent
        outcome, required = self._plan(draw, upload_bits)
        if not outcome.feasible:
            return [], {"uplink": {"failed": outcome.violations}}
        record = {
            "latency_s": outcome.latency_s,
            "air_time_s": float(outcome.upload_s.max()),
            "secret_fraction": outcome.secret_fraction,
            "upload_bits": upload_bits,
            "required": [self._names[site] for site in required],
        }
        return [present[k] for k in np.flatnonzero(outcome.plan.x)], {"uplink": record}

    def _plan(self, draw: Draw, upload_bits: int) -> tuple[Outcome, list[int]]:
        """A plan that holds the overdue sites; failing that, one of them; failing that, any secure plan."""
        schedule, present = self._settings.schedule, list(draw.present)
        # A site that is away neither uploads nor jams.
        channels = draw_channels(self._settings.layout, random_stream(self._seed, draw.round, "uplink"))
        channels = channels.among(present)
        if not schedule.eavesdropper:
            channels = replace(channels, h_re=0 * channels.h_re, h_ke=0 * channels.h_ke)
        problem = replace(self._problem.among(present), model_bits=np.full(len(present), float(upload_bits)))

        by_wait = sorted(present, key=lambda site: draw.last_turns[site])
        overdue = [site for site in by_wait if draw.round - draw.last_turns[site] > schedule.max_wait_rounds]
        for required in dict.fromkeys([tuple(overdue), *((site,) for site in overdue), ()]):
            outcome = self._solver.plan(replace(problem, required=np.isin(present, required)), channels)
            if outcome.feasible:
                break
        return outcome, list(required)
