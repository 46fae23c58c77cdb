"""A site's local training and testing, once the server has said what is to be learnt."""

import dataclasses
import math
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Literal

import numpy as np

from ..models.card import ActivationRanges
from ..models.features import AdaptiveFeatures, ReadingFeatures
from ..models.mlp import Mlp
from ..models.network import make_network, make_trainer
from ..models.runtime import Classifier
from ..models.training import Batches, Examples, FineTuning, Schedule, Trainer, TrainerName
from ..ps.catalogue import LocalHalf, half_for_run
from ..ps.compression import packing_of
from ..ps.local_round import LocalRound
from ..ps.messages import Evaluate, Evaluation, Loss, Measure, Packed, Prepare, Train, Tune, Tuned, Update
from ..steering.practice import Practice
from ..support.arrays import Floats
from ..support.errors import InputError, RisfleetError
from ..support.seeding import RoundStreams, random_stream
from ..support.user_code import blamed_on, short_reference
from .samples import Samples, SiteData, split_samples
from .scoring import Scoring
from .settings import Site
from .twin import twin_sweeps

_TRIAL_EXAMPLES = 2000
_PLENTY = 2
"""Sweeps for each pattern."""
_OWN_SHARE = 0.1
"""Among simulated sweeps, the site's own are repeated until there is one to every ten."""

type TrainingSet = Examples | Practice


@lru_cache(maxsize=4)
def _shared_trainer(name: TrainerName, network: Mlp, thread: int) -> Trainer:
    """A trainer is only buffers, so the controllers that take turns on one thread need only one."""
    return make_trainer(name, network)


@lru_cache(maxsize=1)
def _shared_classifier(model: bytes) -> Classifier:
    """The controllers of one process are all sent the fleet's model."""
    return Classifier(model)


def _is_plenty(examples: TrainingSet) -> bool:
    """Whether fine-tuning needs no trial. That favours the global model, which has seen what is held back."""
    return isinstance(examples, Practice) and len(examples) >= _PLENTY * examples.features.pattern_count


class Learner:
    """Each answer depends on the request and the site's data alone, never on earlier requests."""

    def __init__(
        self, site: Site, data: SiteData, prepare: Prepare, midway: Callable[[], object] | None = None
    ) -> None:
        self._midway = midway
        self._site = site
        self._data = data
        self._prepare = prepare
        self._half = half_for_run(site.algorithm, prepare.algorithm) if prepare.algorithm else None
        self._network = network = make_network(prepare.sizes, site.network)
        if network.layout != prepare.layout:
            raise InputError("its training.network builds other layers than the run's; give it the same file")
        self._trainer: Trainer = (
            _shared_trainer(prepare.local.trainer, network, threading.get_ident())
            if isinstance(network, Mlp)
            else network
        )
        self._batch_streams = RoundStreams(prepare.seed, site.name, "batches")
        self._loss_streams = RoundStreams(prepare.seed, site.name, "loss")
        self._packing = packing_of(prepare.update_bits, network.parameter_count)
        train = data.samples(prepare.features, "train")
        if (inputs := prepare.features.input_count or train.features.shape[1]) != prepare.sizes[0]:
            raise RisfleetError(f"the model takes {prepare.sizes[0]} features, not {inputs}")
        self._feature_range = train.features.min(axis=0), train.features.max(axis=0)
        if moments := prepare.moments:
            train = dataclasses.replace(train, features=(train.features - moments.means) / moments.deviations)
        self._examples = self._examples_of(train)
        if isinstance(self._examples, Examples):
            train = dataclasses.replace(train, features=self._examples.features)
        self._train = dataclasses.replace(train, true_dbm=None)
        del train
        self._scoring = Scoring(site, data, prepare.features)

    def _stream(self, *keys: str | int) -> np.random.Generator:
        return random_stream(self._prepare.seed, self._site.name, *keys)

    def _examples_of(self, samples: Samples) -> TrainingSet:
        features, power = self._prepare.features, self._prepare.local.target_power
        if isinstance(features, AdaptiveFeatures):
            return Practice.of(features, *samples.sweeps, power)
        return Examples(samples.features, samples.targets(self._prepare.sizes[-1], power))

    def _scores(self, weights: Floats, features: Floats) -> Floats:
        return self._network.activations(weights, features)[-1]

    def _draw(
        self,
        examples: TrainingSet,
        weights: Floats,
        rng: np.random.Generator,
        steps: int,
        jitter: float = 0.0,
        size: int | Literal["all"] | None = None,
    ) -> Batches:
        """An adaptive model's batches depend on its `weights`, since it makes them by searching."""
        size = size or self._prepare.local.batch_size
        if isinstance(examples, Practice):
            size = len(examples) if size == "all" else size
            return examples.draw(partial(self._scores, weights), rng, steps, size, jitter)
        return examples.draw(rng, steps, None if size == "all" else size, jitter)

    def _checked(self, weights: Floats) -> Floats:
        if len(weights) != self._network.weight_count:
            raise RisfleetError(f"got {len(weights)} weights for a model of {self._network.weight_count}")
        return weights

    def _loss(self, weights: Floats, batches: Batches) -> float:
        # Messages carry finite numbers only; the server refuses this one and says why.
        loss = self._trainer.loss(weights, batches)
        return loss if math.isfinite(loss) else 1e38

    def train(self, request: Train) -> Update | Packed:
        trainer, steps, weights = (
            self._trainer,
            self._prepare.local.local_steps,
            self._checked(request.weights),
        )
        spare = request.dual is not None
        batches = self._draw(
            self._examples, weights, self._batch_streams.at(request.round), steps + spare, request.jitter
        )
        loss = self._loss(weights, batches[:1]) if request.report_loss else None
        if self._half and not request.plain:
            weights, snapshot, vectors = self._own_steps(self._half, request, batches[:steps])
        else:
            snapshot, vectors, taken = None, None, 0
            if request.snapshot_step is not None:
                taken = min(request.snapshot_step, steps)
                weights = snapshot = trainer.descend(weights, batches[:taken], request.step)
            rest = dataclasses.replace(batches[taken:steps], midway=self._midway)
            weights = trainer.descend(weights, rest, request.step)
        dual = None
        if request.dual is not None:
            dual = request.dual * math.exp(min(request.dual_step * self._loss(weights, batches[steps:]), 700))
        update = Update(weights=weights, loss=loss, dual=dual, snapshot=snapshot, vectors=vectors)
        if self._packing and not request.plain:
            return self._packing.pack(request, update, self._stream("rounding", request.round))
        return update

    def _own_steps(
        self, half: LocalHalf, request: Train, batches: Batches
    ) -> tuple[Floats, Floats | None, dict[str, Floats] | None]:
        """The weights, the snapshot and the extra vectors that the algorithm's `train_locally` gives."""
        rng = self._stream("algorithm", request.round)
        local = LocalRound(request, self._trainer, batches, self._network.parameter_count, rng)
        with blamed_on(half.reference):
            offered, weights = half.train(local), local.settled()
            if not isinstance(offered, Mapping | None):
                raise TypeError("`train_locally` must change site.weights, and return a dict or nothing")
            vectors = {
                name: np.asarray(vector, np.float32).ravel() for name, vector in (offered or {}).items()
            }
        for name, length in (request.returns or {}).items():
            if len(vectors.get(name, ())) != length:
                raise InputError(
                    f"{short_reference(half.reference)}: `train_locally` must return {name!r} "
                    f"with {length:,} values, as `returns` asks"
                )
        snapshot = weights if local.snapshot is None and request.snapshot_step is not None else local.snapshot
        return weights, snapshot, {name: vectors[name] for name in request.returns or ()} or None

    def measure(self, request: Measure) -> Loss:
        weights = self._checked(request.weights)
        batches = self._draw(self._examples, weights, self._loss_streams.at(request.round), 1)
        return Loss(loss=self._loss(weights, batches))

    def tune(self, request: Tune) -> Tuned:
        weights, patterns = self._checked(request.weights), self._data.patterns(self._prepare.features)
        own = self._fine_tuned(weights, request.schedule) if request.schedule.rounds else None
        if own is None:
            return Tuned(global_ranges=self._ranges(weights), patterns=patterns)
        if not np.isfinite(own).all():
            raise RisfleetError("fine-tuning diverged; lower fine_tuning.step")
        return Tuned(
            global_ranges=self._ranges(weights), weights=own, ranges=self._ranges(own), patterns=patterns
        )

    def _fine_tuned(self, weights: Floats, settings: FineTuning) -> Floats | None:
        """The site's own weights, or None if the global ones serve it better."""
        rng, local = self._stream("fine-tuning"), self._prepare.local

        def fit(examples: TrainingSet) -> Floats:
            count = len(examples)
            used_in_a_round = local.local_steps * (count if local.batch_size == "all" else local.batch_size)
            rounds = min(settings.rounds, math.ceil(settings.passes * count / used_in_a_round))
            return self._fit(weights, examples, settings.model_copy(update={"rounds": rounds}), rng)

        examples = self._with_twin(settings.simulated_sweeps)
        if examples is self._examples and len(examples) > 1 and not _is_plenty(examples):
            # A site with few examples forgets more of what the fleet taught it than it learns, so try first.
            rows = split_samples(self._site, np.arange(len(examples))).rows
            kept, held_back = examples.subset(rows["train"]), examples.subset(rows["test"][:_TRIAL_EXAMPLES])
            size: int | Literal["all"] = _TRIAL_EXAMPLES if isinstance(held_back, Practice) else "all"
            trial = self._draw(held_back, weights, rng, 1, size=size)
            if self._trainer.loss(fit(kept), trial) > self._trainer.loss(weights, trial):
                return None
        return fit(examples)

    def _with_twin(self, count: int) -> TrainingSet:
        """The site's examples, and as many as `count` simulated ones if those can be made and would help."""
        features, site = self._prepare.features, self._site
        if not (count and isinstance(features, ReadingFeatures) and site.settings.surface):
            return self._examples
        twin = twin_sweeps(site, features, self._train, count)
        if twin is None:
            return self._examples
        repeats = math.ceil(_OWN_SHARE * len(twin.features) / len(self._train.features))
        return self._examples_of(
            Samples.joined([dataclasses.replace(twin, true_dbm=None), *[self._train] * repeats])
        )

    def evaluate(self, request: Evaluate) -> Evaluation:
        score = self._scoring.of_model(_shared_classifier(request.model))
        if request.baselines is None or not isinstance(self._prepare.features, ReadingFeatures):
            return Evaluation(score=score)
        alone = None
        if request.baselines.rounds:  # An untrained network is no baseline.
            rng = self._stream("alone")
            trained = self._fit(self._network.initial_weights(rng), self._examples, request.baselines, rng)
            alone = partial(self._scores, trained)
        baselines = self._scoring.of_baselines(self._train, math.ceil(score.readings), alone)
        return Evaluation(score=score, baselines=baselines)

    def _fit(
        self, weights: Floats, examples: TrainingSet, schedule: Schedule, rng: np.random.Generator
    ) -> Floats:
        """Rounds as the fleet takes them, with this site alone."""
        velocity: Floats = np.zeros(self._network.parameter_count, np.float32)
        for number in range(1, schedule.rounds + 1):
            batches = self._draw(examples, weights, rng, self._prepare.local.local_steps, schedule.jitter)
            trained = self._trainer.descend(weights, batches, schedule.step_at(number))
            weights, velocity = schedule.advance(weights, velocity, trained)
        return weights

    def _ranges(self, weights: Floats) -> ActivationRanges:
        if isinstance(self._examples, Practice):
            moments = self._draw(self._examples, weights, self._stream("ranges"), 1, size=_TRIAL_EXAMPLES)
            features = moments.pool[:, :-1]
            least, most = features.min(axis=0), features.max(axis=0)
        else:
            features, (least, most) = self._examples.features, self._feature_range
        hidden = self._network.activations(weights, features)[1:-1]
        low = np.concatenate([least, *(units.min(axis=0) for units in hidden)])
        high = np.concatenate([most, *(units.max(axis=0) for units in hidden)])
        return ActivationRanges(low=low.tolist(), high=high.tolist())
