"""Tests someone's controller against docs/protocol.md, by playing its server."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...models.card import ModelCard
from ...models.export import export_onnx
from ...models.features import ChannelFeatures, Features, GivenFeatures
from ...models.mlp import Mlp
from ...models.training import FineTuning
from ...ps import messages as m
from ...ps import reply_checks
from ...ps.access import Authenticator
from ...ps.agreement import common_description
from ...ps.keys import read_authenticator, sites_with_keys
from ...ps.settings import FaultSettings, LocalSettings
from ...ps.wire import ProtocolError, encode
from ...steering.settings import ObservationSettings
from ...support.arrays import Floats
from ...support.checks import CheckFailed, CheckResult, Lost, NotApplicable, by_name, expect, run_checks
from ...support.probe import Probe
from ...support.seeding import random_stream
from .link import ControllerLink

_STEPS, _STEP, _LEARNING_ROUNDS = 10, 0.03, 30
JUNK = (b"\xc1", b"\x93\x01", b"\x91" * 2000, b"\x93\x01\x07\x81\xa4kind\xa5dance", b"\xdd\xff\xff\xff\xff")


def keyholders(keys: Path | str | None) -> Authenticator:
    """Lets in every site that has a key in the folder `keys`, or with None anyone."""
    return Authenticator() if keys is None else read_authenticator(Path(keys), sites_with_keys(Path(keys)))


def check_controller(
    url: str,
    *,
    keys: Path | str | None = None,
    timeout_s: float = 60.0,
    on_listening: Callable[[str], None] = lambda _: None,
    on_result: Callable[[CheckResult], None] = lambda _: None,
) -> list[CheckResult]:
    """Listen on `url`, and test the first controller that connects. `timeout_s` bounds each wait."""
    link = ControllerLink(url, keyholders(keys), timeout_s)
    try:
        on_listening(link.socket.url)
        c = _Checks(link)
        joining = c.knock, c.description, c.survey, c.prepare
        training = c.update, c.zero_step, c.gradient, c.repeatable, c.dual, c.snapshot, c.learning
        testing = c.tune, c.evaluate
        faults = c.ping, c.malformed_requests, c.reconnection, c.wrong_size, c.heartbeat, c.stop
        return run_checks(by_name(*joining, *training, *testing, *faults), on_result, ProtocolError)
    finally:
        link.socket.close()


class _Checks:
    def __init__(self, link: ControllerLink) -> None:
        self._link = link
        self._prepare: m.Prepare | None = None

    def _ask[Answer: m.Reply](self, request: m.Request, kind: type[Answer]) -> Answer:
        """A reply that a real server would accept."""
        reply = self._link.ask(request, kind)
        found = reply_checks.problem(request, reply, self._prepare)
        expect(not found, f"a server would refuse its {reply.kind}: {found}")
        return reply

    def _train(self, **options: Any) -> m.Update:
        usual: dict[str, Any] = {"round": 1, "weights": self._start, "step": _STEP}
        return self._ask(m.Train(**usual | options), m.Update)

    def knock(self) -> str:
        self._link.await_knock()
        return "it opened its connection with an empty message"

    def description(self) -> str:
        try:
            self._site = site = self._link.describe()
        except (CheckFailed, ProtocolError) as error:
            raise Lost(str(error)) from error
        if found := reply_checks.description_problem(site):
            raise Lost(found)
        expect(
            self._link.user in (None, site.site), f"it is {site.site!r}, with the key of {self._link.user}"
        )
        return f"site {site.site!r} observes {site.observation}, with {len(site.pattern_names)} patterns"

    def _probes(self) -> tuple[Probe, ...]:
        count = len(self._site.pattern_names)
        return tuple(map(Probe.single, range(0, count, -(-count // 24))))

    def survey(self) -> str:
        if self._site.observation != "probes":
            raise NotApplicable("only for probes")
        first, *rest = self._probes()
        self._ask(m.Survey(chosen=(first,), candidates=tuple(rest), checks=1), m.Costs)
        return f"it gave a cost for each of {len(rest)} candidates"

    def prepare(self) -> str:
        site, inputs = self._site, self._site.feature_count or len(self._probes())
        features: Features = (
            ChannelFeatures(align_phase=True) if site.observation == "channel" else GivenFeatures()
        )
        if site.observation == "probes":
            features = ObservationSettings(kind="probes").probe_features(self._probes(), 0)
        self._network = Mlp((inputs, 32, 16, len(site.pattern_names)))
        self._weights = self._start = self._network.initial_weights(random_stream(0, "conformance"))
        self._prepare = m.Prepare(
            seed=0,
            features=features,
            sizes=self._network.sizes,
            local=LocalSettings(local_steps=_STEPS, batch_size=200, target_power=0),
            moments=common_description([site]).moments,
        )
        try:
            self._ask(self._prepare, m.Ready)
        except (CheckFailed, ProtocolError) as error:
            raise Lost(str(error)) from error
        return f"it is ready for layers of {list(self._network.sizes)}"

    def update(self) -> str:
        expect((self._train().weights != self._start).any(), "its steps changed no weight")
        return f"it returned {len(self._start):,} finite weights"

    def zero_step(self) -> str:
        expect((self._train(step=0.0).weights == self._start).all(), "a step of 0 changed the weights")
        return "a step of 0 changes nothing"

    def gradient(self) -> str:
        """With all weights 0, the loss is ln C whatever the data, and only the last biases can move."""
        classes = self._network.sizes[-1]
        update = self._train(weights=np.zeros_like(self._start), report_loss=True)
        expect(
            math.isclose(update.loss or 0, math.log(classes), rel_tol=1e-3),
            f"at zero weights its loss is {update.loss}, not ln {classes}",
        )
        others, biases = np.split(update.weights, [-classes])
        expect(not others.any(), "from zero weights it moved more than the last biases; check the layout")
        expect(
            abs(biases.sum()) <= 1e-5 + 1e-2 * abs(biases).sum(), "its last biases' changes do not sum to 0"
        )
        expect(abs(biases).max() <= _STEPS * _STEP, "it moved further than a mean gradient allows")
        return "its loss and steps from zero weights are those of the mean cross-entropy"

    def repeatable(self) -> str:
        first, _, again = (self._train(round=number).weights for number in (2, 3, 2))
        expect((first == again).all(), "the same request got another reply, so a run could not be repeated")
        return "the same request gets the same reply"

    def dual(self) -> str:
        dual = self._train(weights=np.zeros_like(self._start), step=0.0, dual=0.25, dual_step=0.5).dual
        wanted = 0.25 * math.sqrt(self._network.sizes[-1])
        expect(math.isclose(dual or 0, wanted, rel_tol=1e-3), f"its dual is {dual}, not {wanted:.6g}")
        return "it returns dual·exp(dual_step·loss)"

    def snapshot(self) -> str:
        last, first = self._train(snapshot_step=_STEPS), self._train(snapshot_step=1)
        expect(np.all(last.snapshot == last.weights), "its last step's snapshot is not its final weights")
        expect(np.any(first.snapshot != first.weights), "its first step's snapshot equals its final weights")
        return "snapshots come from the step that was named"

    def learning(self) -> str:
        weights = self._start
        for number in range(1, _LEARNING_ROUNDS + 1):
            weights = self._train(round=number, weights=weights).weights
        before, after = (
            self._ask(m.Measure(round=1, weights=w), m.Loss).loss for w in (self._start, weights)
        )
        expect(after < before, f"its loss went from {before:.3f} to {after:.3f}")
        self._weights = weights
        return f"in {_LEARNING_ROUNDS} rounds its loss fell from {before:.3f} to {after:.3f}"

    def tune(self) -> str:
        for rounds in (0, 2):
            schedule = FineTuning(
                rounds=rounds, step=_STEP, decay="none", momentum=0, jitter=0, passes=10, simulated_sweeps=0
            )
            tuned = self._ask(m.Tune(weights=self._weights, schedule=schedule), m.Tuned)
            ranges = tuned.global_ranges
            expect(np.less_equal(ranges.low, ranges.high).all(), "a range's low end lies above its high end")
        return f"it gave {len(ranges.low)} activation ranges"

    def evaluate(self) -> str:
        def accuracy(weights: Floats) -> float:
            assert self._prepare
            card = ModelCard(features=self._prepare.features, pattern_names=self._site.pattern_names)
            if moments := self._prepare.moments:
                gains = 1 / moments.deviations
                weights = self._network.with_scaled_inputs(weights, gains, -moments.means * gains)
            model = export_onnx(self._network, weights, card)
            return self._ask(m.Evaluate(model=model), m.Evaluation).score.accuracy

        contrary = self._weights.copy()
        self._network.layers(contrary)[-1][:] *= -1
        good, bad = accuracy(self._weights), accuracy(contrary)
        expect(good != bad, f"a trained model and its opposite both scored {good:.1%}; it must run the model")
        return f"a trained model scored {good:.1%}, and its opposite {bad:.1%}"

    def ping(self) -> str:
        self._link.send(encode(0, m.Ping()))
        self._train()
        return "a ping gets no answer"

    def malformed_requests(self) -> str:
        for junk in JUNK:
            self._link.send(junk)
        self._link.send(
            encode(exchange := self._link.next_exchange(), m.Measure(round=1, weights=self._start))
        )
        self._link.reply_to(exchange, tolerate_failures=True)
        return f"it still answers after {len(JUNK)} malformed messages"

    def reconnection(self) -> str:
        assert self._prepare
        self._link.restart()
        self._link.await_knock()
        expect(self._link.describe().site == self._site.site, "it came back under another name")
        self._ask(self._prepare, m.Ready)
        self._train()
        return "it knocked again after the server had restarted"

    def wrong_size(self) -> str:
        self._link.ask(m.Train(round=1, weights=self._start[:-1], step=_STEP), m.Failure)
        return "too few weights get a failure"

    def heartbeat(self) -> str:
        silence_s, work_s = self._link.longest_silence_s, self._link.longest_work_s
        expect(silence_s < FaultSettings().silence_s, f"it worked for {silence_s:.1f} s without sending busy")
        return f"its longest work took {work_s:.2f} s, and its longest silence {silence_s:.2f} s"

    def stop(self) -> str:
        self._link.send(encode(0, m.Stop()))
        deadline_s = time.monotonic() + self._link.timeout_s
        while self._link.send(encode(0, m.Ping())):
            expect(time.monotonic() < deadline_s, "it stayed connected after stop")
            self._link.socket.receive()
        return "it closed its connection"
