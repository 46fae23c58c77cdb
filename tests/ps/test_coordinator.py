"""The coordinator and real controllers, joined in memory by a network that the test controls."""

import gc
import logging
import sys
from collections import deque
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from risfleet.controller.controller import Controller
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.server import make_coordinator
from risfleet.ps import messages as m
from risfleet.ps.training import Observer
from risfleet.ps.wire import decode_reply, decode_request, encode
from risfleet.support.errors import RisfleetError

NAMES = ["eighth", "quarter", "half", "full"]
SMALL = {
    "site.train_samples": 60,
    "site.test_samples": 40,
    "site.surface.rows": 2,
    "site.surface.columns": 2,
    "training.hidden": [8],
    "training.local_steps": 2,
    "training.rounds": 8,
    "training.evaluations": 1,
    "faults.give_up_s": 100,
}


class Fleet(Observer):
    def __init__(self, changes=None, needs_everyone=False, absent=()):
        self.scenario = load_scenario("four-surfaces", SMALL | (changes or {}))
        self.coordinator = make_coordinator(self.scenario, self, needs_everyone)
        self.controllers, self.peers, self.queue = {}, {}, deque()
        self.now_s, self.round = 0.0, 0
        self.spoilers = {}
        """For a site's name, a function from its proper update to the messages that it sends."""
        self.frozen = {}
        """For a site's name, the requests that it has not read."""
        for name in NAMES:
            if name not in absent:
                self.join(name)

    def round_ended(self, report):
        assert report.state.round == self.round + 1
        assert np.isfinite(report.state.weights).all()
        assert report.duals.sum() == pytest.approx(1)
        self.round = report.state.round

    def join(self, name, scenario=None, key_of=None):
        peer = f"{name} {len(self.controllers)}".encode()
        self.peers[name] = peer
        self.controllers[peer] = Controller((scenario or self.scenario).site_named(name))
        self.queue.append((peer, key_of or name, b""))
        return self.controllers[peer]

    def kill(self, name):
        self.peers.pop(name, None)

    def thaw(self, name):
        self.deliver(self.frozen.pop(name, ()))

    def deliver(self, outgoing, user=None):
        for peer, request in outgoing:
            name = peer.split()[0].decode()
            if self.peers.get(name) != peer:
                self.deliver(self.coordinator.lose(peer, self.now_s))
            elif name in self.frozen:
                self.frozen[name].append((peer, request))
            elif payload := self.controllers[peer].handle(request):
                exchange, reply = decode_reply(payload)
                spoil = self.spoilers.get(name) if isinstance(reply, m.Update) else None
                payloads = spoil(exchange, reply) if spoil else [payload]
                self.queue += [
                    (peer, user if reply.kind == "description" else name, each) for each in payloads
                ]

    def step(self):
        if self.queue:
            peer, user, payload = self.queue.popleft()
            self.deliver(self.coordinator.receive(peer, user, payload, self.now_s), user)
        else:
            self.now_s += 1
            self.deliver(self.coordinator.tick(self.now_s))

    def run(self, to_round=None):
        while self.coordinator.result is None and self.round != to_round:
            assert self.now_s < 5000, "the run hangs"
            self.step()
        return self.coordinator.result


def changed(**changes):
    def spoil(exchange, update):
        values = {key: change(getattr(update, key)) for key, change in changes.items()}
        return [encode(exchange, update.model_copy(update=values))]

    return spoil


def repeat_and_predate(exchange, update):
    wrong = update.model_copy(update={"weights": update.weights * 1.5})
    return [encode(exchange - 1, wrong), encode(exchange, update), encode(exchange, wrong)]


@pytest.fixture(scope="module")
def unbroken():
    return Fleet().run().model


@pytest.mark.parametrize(
    ("algorithm", "spoiler", "cause"),
    [
        ("fgdra-smooth", changed(weights=lambda w: w * np.nan), "not finite"),
        ("fedavg", changed(weights=lambda w: w[:-1]), "weights where the model has"),
        ("fgdra-smooth", changed(weights=lambda w: w * 1000), "moved by"),
        ("fgdra-smooth", changed(loss=lambda _: -1.0), "loss of -1.0"),
        ("fgdra", changed(dual=lambda _: 5.0), "dual of 5.0"),
        ("drfa", changed(snapshot=lambda _: None), "snapshot"),
        ("fedavg", lambda exchange, _: [encode(exchange, m.Ready())], "no answer to train"),
    ],
)
def test_a_bad_update_is_refused_by_name_and_its_sender_dismissed(algorithm, spoiler, cause, caplog):
    fleet = Fleet({"training.algorithm": algorithm, "training.rounds": 20})
    fleet.spoilers["half"] = spoiler
    assert sorted(fleet.run().sites) == [0, 1, 3]
    assert any("site half" in line and cause in line for line in caplog.messages)
    assert "3 refused replies" in fleet.controllers[fleet.peers["half"]].stop.error


def test_two_bad_sites_in_a_draw_of_three_do_not_hold_up_the_run():
    fleet = Fleet()
    fleet.spoilers = dict.fromkeys(["eighth", "half"], changed(weights=lambda w: w + np.inf))
    assert sorted(fleet.run().sites) == [1, 3]


def test_stale_and_repeated_replies_change_nothing(unbroken):
    fleet = Fleet()
    fleet.spoilers = dict.fromkeys(NAMES, repeat_and_predate)
    assert fleet.run().model == unbroken


def test_a_silent_site_is_left_out_and_its_late_reply_ignored(caplog):
    def model(spoiler):
        fleet = Fleet({"training.sites_per_round": 4})
        fleet.run(2)
        fleet.frozen["full"], fleet.spoilers["full"] = [], spoiler
        fleet.run(5)
        assert 10 <= fleet.now_s <= 12
        assert fleet.coordinator.roster.state(3) == "late"
        fleet.thaw("full")
        del fleet.spoilers["full"]
        outcome = fleet.run()
        assert len(outcome.sites) == 4
        return outcome.model

    assert model(changed()) == model(changed(weights=lambda w: w * 1.5))
    assert "site full: heard nothing for 10 s" in caplog.messages


def test_heartbeats_hold_a_round_open_until_its_deadline():
    fleet = Fleet({"training.sites_per_round": 4, "faults.round_deadline_s": 40})
    fleet.run(2)
    fleet.frozen["full"] = []
    while fleet.round < 4:
        if not fleet.queue:
            fleet.step()
            fleet.queue.append((fleet.peers["full"], "full", encode(0, m.Busy())))
        fleet.step()
    assert 40 <= fleet.now_s <= 42


def test_sites_join_late_leave_and_come_back():
    fleet = Fleet({"training.rounds": 20}, absent=["full"])
    fleet.run(3)
    assert fleet.now_s == fleet.scenario.faults.join_wait_s
    fleet.join("full")
    fleet.kill("half")
    fleet.run(8)
    fleet.join("half")
    outcome = fleet.run()
    assert len(outcome.sites) == 4
    assert min(outcome.state.last_turns) > 8


@pytest.mark.parametrize("at_round", [0, 2])
def test_without_a_quorum_the_run_ends_and_names_the_absent(at_round):
    fleet = Fleet()
    fleet.run(at_round)
    for name in NAMES[1:]:
        fleet.kill(name)
    with pytest.raises(RisfleetError, match=r"no quorum for 100 s: it takes 2 .* quarter, half, full"):
        fleet.run()
    assert fleet.round <= at_round + 1


@pytest.mark.parametrize("at_round", [None, 2])
@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"site.surface.rows": 3}, "it has 24 features where the fleet has 16"),
        ({"codebook.azimuths": 5}, "it has 5 patterns where the fleet has 4"),
        ({"codebook.azimuth_deg": [-30.0, 15.0]}, "aims at (-30°, 0°) where the fleet's aims at (-15°, 0°)"),
        ({"observation.kind": "probes"}, "it observes 'probes' where the fleet observes 'channel'"),
    ],
)
def test_a_misfit_is_told_the_difference(changes, difference, at_round):
    fleet = Fleet(absent=["eighth"])
    if at_round:
        fleet.run(at_round)
    misfit = fleet.join("eighth", load_scenario("four-surfaces", SMALL | changes))
    assert sorted(fleet.run().sites) == [1, 2, 3]
    assert difference in misfit.stop.error


def test_a_late_site_whose_table_lacks_the_fleets_probes_is_refused():
    probing = {"observation.kind": "probes", "observation.probes": 2, "observation.search_passes": 1}
    fleet = Fleet(probing, absent=["half"])
    fleet.run(2)
    own = Controller(fleet.scenario.site_named("half")).data.description
    description = encode(0, own.model_copy(update={"recorded_probes": ()}))
    ((_, answer),) = fleet.coordinator.receive(b"late", "half", description, fleet.now_s)
    assert "lacks the fleet's probe 1" in decode_request(answer)[1].error


def test_a_majority_cannot_overrule_the_servers_observation():
    fleet, probing = (
        Fleet(absent=NAMES),
        load_scenario("four-surfaces", SMALL | {"observation.kind": "probes"}),
    )
    misfits = [fleet.join(name, probing) for name in NAMES]
    with pytest.raises(RisfleetError, match="no quorum"):
        fleet.run()
    assert all("where the fleet observes 'channel'" in misfit.stop.error for misfit in misfits)


def test_a_key_under_another_name_neither_joins_nor_evicts(unbroken):
    fleet = Fleet()
    fleet.run(2)
    description = encode(0, Controller(fleet.scenario.site_named("half")).data.description)
    ((_, answer),) = fleet.coordinator.receive(b"thief", "full", description, 0.0)
    assert "its key is for full" in decode_request(answer)[1].error
    assert fleet.run().model == unbroken


def test_a_key_cannot_reply_under_another_sites_routing_id():
    fleet = Fleet()
    fleet.run(2)
    peer, user, payload = fleet.queue.pop()
    fleet.coordinator.receive(peer, next(name for name in NAMES if name != user), payload, 0.0)
    assert fleet.coordinator.roster.state(NAMES.index(user)) == "absent"


def test_a_run_that_needs_everyone_ends_when_a_site_stays_away():
    fleet = Fleet(needs_everyone=True)
    fleet.run(2)
    fleet.kill("half")
    with pytest.raises(RisfleetError, match="site half: heard nothing for 10 s"):
        fleet.run()


def test_a_hundred_thousand_malformed_messages_leave_no_trace(unbroken, caplog):
    caplog.set_level(logging.ERROR, "risfleet")
    fleet, rng = Fleet({"faults.round_deadline_s": 1000}), np.random.default_rng(0)
    fleet.run(2)
    sound = np.frombuffer(encode(0, m.Tuned(global_ranges={"low": (0.0,), "high": (1.0,)})), np.uint8)
    junk = np.tile(sound, (100_000, 1))
    junk[np.arange(len(junk)), rng.integers(3, 24, len(junk))] ^= rng.integers(1, 256, len(junk), np.uint8)
    blocks = []
    for number, payload in enumerate(map(bytes, junk)):
        # Just under the limit on the rate, so that each is decoded. Half come from ever new strangers.
        peer, user = (fleet.peers["half"], "half") if number % 2 else (b"%d" % number, None)
        fleet.coordinator.receive(peer, user, payload, number / 150)
        if number in (9_999, 99_999):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert blocks[1] - blocks[0] < 1000
    fleet.now_s = number / 150
    assert fleet.run().model == unbroken


def test_a_flooding_site_is_dismissed():
    fleet = Fleet()
    fleet.run(2)
    fleet.queue += [(fleet.peers["half"], "half", b"junk")] * 101
    assert sorted(fleet.run().sites) == [0, 1, 3]
    assert "over 100 unasked messages" in fleet.controllers[fleet.peers["half"]].stop.error


def histories(*events):
    return st.lists(
        st.tuples(st.integers(0, 12), st.sampled_from(events), st.sampled_from(NAMES)), max_size=12
    )


algorithms = st.sampled_from(["fgdra-smooth", "fgdra", "drfa", "fedavg"])
quick = settings(
    max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


def live_through(fleet, history):
    for steps, event, name in history:
        for _ in range(steps):
            if fleet.coordinator.result is None and (fleet.queue or event != "restart"):
                fleet.step()
        if event == "restart":
            fleet.join(name)
        elif event == "kill":
            fleet.kill(name)
        elif event == "freeze":
            fleet.frozen.setdefault(name, [])
        elif event == "thaw":
            fleet.thaw(name)
        elif event == "spoil":
            fleet.spoilers[name] = changed(weights=lambda w: w * np.nan)
        elif event == "echo":
            fleet.spoilers[name] = repeat_and_predate
        elif event == "overtake" and (own := [each for each in fleet.queue if each[1] == name]):
            fleet.queue = deque(own + [each for each in fleet.queue if each[1] != name])


@quick
@given(algorithms, histories("restart", "kill", "freeze", "thaw", "spoil", "echo", "overtake"))
def test_any_faults_that_heal_let_the_run_finish(algorithm, history):
    fleet = Fleet({"training.algorithm": algorithm, "faults.give_up_s": 1000})
    live_through(fleet, history)
    fleet.spoilers.clear()
    for name in NAMES:
        fleet.thaw(name)
        fleet.join(name)
    assert fleet.run().state.round == fleet.round == 8


@cache
def calm_model(algorithm):
    return Fleet({"training.algorithm": algorithm}, needs_everyone=True).run().model


@quick
@given(algorithms, histories("restart", "echo", "overtake"))
def test_with_everyone_needed_no_order_or_restart_changes_the_result(algorithm, history):
    fleet = Fleet({"training.algorithm": algorithm}, needs_everyone=True)
    live_through(fleet, history)
    assert fleet.run().model == calm_model(algorithm)
