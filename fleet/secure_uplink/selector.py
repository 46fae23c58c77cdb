"""The uplink planner as a run's selector: each round, a plan for new simulated channels says who trains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...ps.training import Draw
from ...support.seeding import random_stream
from ...uplink.channels import Channels, draw_channels, seeded_draws
from ...uplink.estimation import ChannelErrors
from ...uplink.model import Outcome, Problem, channel_errors, on_true_channels
from ...uplink.planners import open_scheme
from ...uplink.settings import UplinkSettings
from ...uplink.solver import Solver
from ..scenario import Scenario


class UplinkSelector:
    """Site k is device k. A plan depends on the seed and the `Draw` alone, so a resumed run repeats it."""

    def __init__(self, scenario: Scenario, settings: UplinkSettings) -> None:
        self._seed = scenario.seed
        self._names = scenario.names
        self._settings = settings
        self._problem = Problem.from_settings(settings)
        self._errors = channel_errors(settings)
        self._scheme = open_scheme(settings.schedule.planner, settings.schedule.phase_bits)
        # The first plan may compile the solver, which must not count against a round's deadline.
        self._scheme.plan(self._problem, seeded_draws(settings.layout, 1)[0], self._seed, 0)

    def __call__(self, draw: Draw) -> tuple[Sequence[int], Mapping[str, Any]]:
        present, needed = list(draw.present), self._problem.least_participants
        if len(present) < needed:
            return [], {
                "uplink": {"failed": {"convergence": f"{len(present)} sites are up; ε needs {needed}"}}
            }
        if len(present) < len(self._names) and not isinstance(self._scheme.planner, Solver):
            return [], {
                "uplink": {"failed": {"convergence": "an agent can plan only for all sites together"}}
            }
        upload_bits = 8 * draw.upload_bytes
        promised, outcome, required = self._plan(draw, upload_bits)
        # The base station calls off an upload that turns out too slow, but it cannot know of one that leaks.
        if not (
            promised.feasible
            and (outcome.sent_bps >= self._problem.min_secrecy_bps[present] * (1 - 1e-9))[
                outcome.plan.x
            ].all()
        ):
            return [], {"uplink": {"failed": outcome.violations}}
        record = {
            "latency_s": outcome.latency_s,
            "air_time_s": float(outcome.upload_s.max()),
            "secret_fraction": outcome.secret_fraction,
            "upload_bits": upload_bits,
            "required": [self._names[site] for site in required],
        }
        return [present[k] for k in np.flatnonzero(outcome.plan.x)], {"uplink": record}

    def _plan(self, draw: Draw, upload_bits: int) -> tuple[Outcome, Outcome, list[int]]:
        """A plan as promised, as it turns out on the true channels, and the sites that it had to hold.

        Those are the overdue sites; failing that, one of them; failing that, none.
        """
        schedule, present = self._settings.schedule, list(draw.present)
        # A site that is away neither uploads nor jams.
        channels = draw_channels(self._settings.layout, random_stream(self._seed, draw.round, "uplink"))
        rng = random_stream(self._seed, draw.round, "estimates")
        known = (self._errors.estimate(channels, rng) if self._errors else channels).among(present)
        channels = channels.among(present)
        problem = replace(self._problem.among(present), model_bits=np.full(len(present), float(upload_bits)))
        if not schedule.eavesdropper:
            channels, known = _unheard(channels), _unheard(known)
            problem = replace(problem, errors=problem.errors and _unheard(problem.errors))

        by_wait = sorted(present, key=lambda site: draw.last_turns[site])
        overdue = [site for site in by_wait if draw.round - draw.last_turns[site] > schedule.max_wait_rounds]
        for required in dict.fromkeys([tuple(overdue), *((site,) for site in overdue), ()]):
            problem = replace(problem, required=np.isin(present, required))
            promised = self._scheme.plan(problem, known, self._seed, draw.round)
            if promised.feasible:
                break
        is_tested = self._errors and promised.feasible
        return (
            promised,
            on_true_channels(problem, promised, channels) if is_tested else promised,
            list(required),
        )


def _unheard[Links: (Channels, ChannelErrors)](links: Links) -> Links:
    return replace(links, h_re=0 * links.h_re, h_ke=0 * links.h_ke)
