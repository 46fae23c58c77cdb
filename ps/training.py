"""A run from the server's side: prepare, rounds, finish. It only says what to ask, and does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..models.card import ActivationRanges
from ..models.features import Features
from ..models.mlp import Mlp
from ..models.network import make_network
from ..models.training import FineTuning, Schedule
from ..support.arrays import Floats, Indices
from ..support.seeding import RoundStreams, random_stream
from .algorithm import Exchanges, QuorumMissedError, Round
from .catalogue import ALGORITHMS, local_half
from .checkpoint import Checkpoint
from .compression import packing_of
from .messages import Description, Evaluate, Evaluation, Prepare, Score, Tune
from .model_files import Earlier, exporter, inherited_weights
from .own_algorithm import OwnAlgorithm
from .roster import Roster
from .rounds import UploadExceededError, bytes_asked_first, followed
from .settings import TrainingSettings


@dataclass(frozen=True)
class Plan:
    """What the server takes from a scenario."""

    seed: int
    choose_features: Callable[[Mapping[int, Description]], Exchanges[Features]]
    """Settles what the network sees, given the sites that are present. It may ask them."""
    training: TrainingSettings
    fine_tuning: FineTuning
    alone: Schedule | None
    """With None, no baseline is tested."""
    earlier: Earlier | None = None
    """The model to start from."""


@dataclass(frozen=True)
class Draw:
    """A round, as a selector sees it. Sites are indices into the scenario's list."""

    round: int
    drawn: Sequence[int]
    present: Sequence[int]
    duals: Floats
    last_turns: Sequence[int]
    upload_bytes: int
    """The most that the algorithm asks of one site in this round."""


Selector = Callable[[Draw], tuple[Sequence[int], Mapping[str, Any]]]
"""Overrules the draw: the sites that train, perhaps none, and JSON values to add to the round's record."""


@dataclass(frozen=True)
class RoundReport:
    state: Checkpoint
    sites: Sequence[int]
    """Those whose updates were used."""
    duals: Floats
    scores: Mapping[int, Score]
    """The global model's test figures, in the rounds that have them."""
    selection: Mapping[str, Any]


class Observer:
    """Is told how a run goes. This one does nothing with it."""

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        """The sites have described themselves."""

    def phase_began(self, phase: str) -> None:
        """The run has gone on to the work that `phase` names."""

    def round_ended(self, report: RoundReport) -> None:
        """A round is over, and `report` has its figures."""


@dataclass(frozen=True)
class SiteOutcome:
    description: Description
    model: bytes
    evaluation: Evaluation
    global_score: Score


@dataclass(frozen=True)
class Outcome:
    state: Checkpoint
    duals: Floats
    model: bytes
    sites: dict[int, SiteOutcome] = field(default_factory=dict)
    """Those that were there at the end."""


class Training:
    def __init__(
        self,
        plan: Plan,
        roster: Roster,
        observer: Observer,
        selector: Selector | None = None,
        resumed: Checkpoint | None = None,
    ) -> None:
        self._plan = plan
        self._roster = roster
        self._observer = observer
        self._selector = selector
        self._resumed = resumed
        self._bytes_needed = 0
        """Of one site in this round, as far as an attempt at it has shown."""
        self._streams = RoundStreams(plan.seed, "server")
        self._algorithm = ALGORITHMS.get(plan.training.algorithm, OwnAlgorithm)(
            plan.training, len(roster.names)
        )
        self._half = local_half(plan.training.algorithm)
        self._samples = np.zeros(len(roster.names), np.intp)
        self._sites_counted = 0
        if resumed:
            roster.fleet, roster.site_data = resumed.fleet, resumed.site_data
            self._algorithm.state = resumed.algorithm_state_like(self._algorithm.state)

    def run(self) -> Exchanges[Outcome]:
        roster, settings = self._roster, self._plan.training
        self._observer.sites_joined([roster.by_site[site].description for site in sorted(roster.by_site)])
        state = self._resumed or (yield from _until_quorum(self._start))
        state.site_data, roster.parameter_count = roster.site_data, len(state.velocity)
        self._observer.phase_began("preparing samples")
        yield from _until_quorum(lambda: self._ask_everyone(state.prepare))
        export = exporter(state, settings.network)

        self._observer.phase_began("training")
        while state.round < settings.rounds:
            sites, selection = yield from _until_quorum(lambda: self._round(state))
            scores: Mapping[int, Score] = {}
            # The last round's figures come with the final tests.
            done, before = (
                n * settings.evaluations // settings.rounds for n in (state.round, state.round - 1)
            )
            if done > before and state.round < settings.rounds:
                scores = yield from _until_quorum(lambda: self._test(export(state.weights)))
            self._observer.round_ended(RoundReport(state, sites, self._algorithm.duals, scores, selection))

        self._observer.phase_began("fine-tuning and testing")
        return (yield from _until_quorum(lambda: self._finish(state, export)))

    def _ask_everyone(self, request: Prepare | Tune | Evaluate) -> Exchanges[Mapping[int, Any]]:
        return (yield dict.fromkeys(self._roster.present().tolist(), request))

    def _test(self, model: bytes) -> Exchanges[dict[int, Score]]:
        evaluations = yield from self._ask_everyone(Evaluate(model=model))
        return {site: evaluation.score for site, evaluation in evaluations.items()}

    def _start(self) -> Exchanges[Checkpoint]:
        plan, fleet, site_count = self._plan, self._roster.fleet, len(self._roster.names)
        assert fleet, "the coordinator settles it before the first exchange"
        self._observer.phase_began("choosing features")
        present = self._roster.present().tolist()
        features = yield from plan.choose_features(
            {site: self._roster.by_site[site].description for site in present}
        )
        inputs = features.input_count or fleet.feature_count or 0
        network = make_network(
            (inputs, *plan.training.hidden, features.output_count(len(fleet.pattern_names))),
            plan.training.network,
        )
        if plan.earlier and isinstance(network, Mlp):
            weights = inherited_weights(plan.earlier, plan.training.start_from, network, fleet)
        else:
            weights = network.initial_weights(random_stream(plan.seed, "weights"))
        prepare = Prepare(
            seed=plan.seed,
            features=features,
            sizes=network.sizes,
            layout=network.layout,
            local=plan.training,
            moments=fleet.moments,
            algorithm=self._half.label if self._half else None,
            update_bits=plan.training.update_bits if plan.training.update_bits < 32 else None,
        )
        velocity = np.zeros(network.parameter_count, np.float32)
        state = Checkpoint(fleet, prepare, weights, velocity, [], [0] * site_count)
        state.keep_algorithm_state(self._algorithm.state)
        if plan.training.full_step_features and isinstance(network, Mlp):
            # The loss's curvature grows with the squared length of a sample, and so with its features.
            state.step_scale = min(1.0, plan.training.full_step_features / inputs)
        return state

    def _round(self, state: Checkpoint) -> Exchanges[tuple[Sequence[int], Mapping[str, Any]]]:
        roster, settings, algorithm = self._roster, self._plan.training, self._algorithm
        began = roster.now_s, roster.exchanges, roster.bytes_up, roster.bytes_down
        number, present = state.round + 1, roster.present()
        if roster.sitting_out and len(others := np.setdiff1d(present, list(roster.sitting_out))):
            present = others
        if not len(present):
            yield {}  # Nobody answers this, so the coordinator waits for a quorum and has the round retried.
        rng = self._streams.at(number)
        sites: Sequence[int] = algorithm.draw(present, min(settings.sites_per_round, len(present)), rng)
        step = settings.step_at(number) * state.step_scale
        weighting = self._sample_counts(), settings.weighting == "samples"
        round = Round(number, state.weights, step, settings.jitter, sites, present, rng, *weighting)
        packing = packing_of(state.prepare.update_bits, len(state.velocity))
        selection: Mapping[str, Any] = {}
        allowed = None
        if self._selector:
            allowed = max(bytes_asked_first(algorithm, round, packing), self._bytes_needed)
            sites, selection = self._selector(
                Draw(number, sites, present.tolist(), algorithm.duals, state.last_turns, allowed)
            )
            round = replace(round, sites=sites)
        if sites:
            try:
                trained, sites = yield from followed(algorithm, round, packing, allowed)
            except UploadExceededError as exceeded:
                self._bytes_needed = exceeded.needed_bytes
                return (yield from self._round(state))
            state.weights, state.velocity = settings.advance(state.weights, state.velocity, trained)

        self._bytes_needed = 0
        state.round = number
        roster.sitting_out.clear()
        state.keep_algorithm_state(algorithm.state)
        for site in sites:
            state.last_turns[site] = number
        state.train_seconds += roster.now_s - began[0]
        state.exchanges += roster.exchanges - began[1]
        state.bytes_up += roster.bytes_up - began[2]
        state.bytes_down += roster.bytes_down - began[3]
        return sites, selection

    def _sample_counts(self) -> Indices:
        roster = self._roster
        if len(roster.site_data) != self._sites_counted:
            self._sites_counted = len(roster.site_data)
            for name, data in roster.site_data.items():
                self._samples[roster.index[name]] = min(data.train_samples, 2**53)
        return self._samples

    def _finish(self, state: Checkpoint, export: Callable[..., bytes]) -> Exchanges[Outcome]:
        plan = self._plan
        descriptions = {site: link.description for site, link in self._roster.by_site.items()}
        tuned = yield from self._ask_everyone(Tune(weights=state.weights, schedule=plan.fine_tuning))
        ranges = ActivationRanges.spanning([reply.global_ranges for reply in tuned.values()])
        model = export(state.weights, ranges=ranges)
        global_scores = yield from self._test(model)

        models = {
            site: export(
                state.weights if reply.weights is None else reply.weights,
                ranges=reply.ranges or reply.global_ranges,
                site=self._roster.names[site],
                patterns=reply.patterns,
            )
            for site, reply in tuned.items()
            if site in global_scores
        }
        evaluations = yield {site: Evaluate(model=own, baselines=plan.alone) for site, own in models.items()}
        sites = {
            site: SiteOutcome(descriptions[site], models[site], evaluation, global_scores[site])
            for site, evaluation in evaluations.items()
        }
        return Outcome(state, self._algorithm.duals, model, sites)


def _until_quorum[Result](attempt: Callable[[], Exchanges[Result]]) -> Exchanges[Result]:
    while True:
        try:
            return (yield from attempt())
        except QuorumMissedError:
            pass
