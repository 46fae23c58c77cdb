"""The server's decisions, on a clock that the tests turn."""

import pytest

from risfleet.fleet.live_settings import LiveSettings
from risfleet.live.messages import Alarm, Health, Trial
from risfleet.live.supervisor import Span, Supervisor
from risfleet.support.errors import InputError

NAMES = [f"s{index:02}" for index in range(20)]


def fleet(names=NAMES):
    supervisor = Supervisor(names, LiveSettings(), silence_s=10, join_wait_s=60)
    for name in names:
        supervisor.hear(Health(site=name, wants_training=name == "s07"), 0)
    return supervisor


def roll_out(outcomes):
    """The sites that were told to take a model, in waves. Each decides 30 s later, as `outcomes` says."""
    supervisor, told = fleet(), {}
    assert supervisor.training_is_due(0)
    supervisor.training_began(0)
    supervisor.training_ended({name: f"m-{name}" for name in NAMES}, 0)
    for now_s in range(0, 600, 5):
        for name in NAMES:
            if supervisor.orders(name).take == f"m-{name}":
                told.setdefault(name, now_s)
            outcome = outcomes.get(name, "kept") if now_s >= told.get(name, now_s) + 30 else "on_probation"
            trial = Trial(model=f"m-{name}", outcome=outcome, text="") if name in told and outcome else None
            supervisor.hear(Health(site=name, trial=trial), now_s)
        supervisor.tick(now_s)
    assert supervisor.phase == "steering"
    return [[name for name in told if told[name] == at_s] for at_s in sorted(set(told.values()))], supervisor


def test_a_model_goes_to_the_site_that_asked_then_to_a_few_then_to_the_rest():
    waves, supervisor = roll_out({"s00": "refused", "s01": None})
    assert waves[:2] == [["s07"], ["s00", "s01"]]
    assert len(waves[2]) == 17
    assert supervisor.rollout.ending == "finished: 18 of 20 sites took a new model"


@pytest.mark.parametrize("outcome", ["refused", "went_back", None])
def test_a_model_that_the_first_site_does_not_keep_reaches_no_other(outcome):
    waves, supervisor = roll_out({"s07": outcome})
    assert waves == [["s07"]]
    assert "s07" in supervisor.events[-1].text


def test_a_later_site_that_goes_back_spares_the_rest():
    assert roll_out({"s01": "went_back"})[0] == [["s07"], ["s00", "s01"]]


def test_a_failed_training_is_tried_again_only_after_a_rest_or_by_hand():
    supervisor = fleet()
    supervisor.training_began(0)
    with pytest.raises(InputError, match="still training"):
        supervisor.ask_for_training()
    supervisor.training_ended("no quorum", 10)
    assert [supervisor.training_is_due(now_s) for now_s in (309, 310)] == [False, True]
    supervisor.ask_for_training()
    assert supervisor.training_is_due(11)


def test_alarms_are_noted_once_and_silence_is_one():
    supervisor, lost = fleet(["a", "b"]), Alarm(kind="link_lost", text="down")
    for now_s in range(1, 20):
        supervisor.hear(Health(site="a", alarms=(lost,) * (3 <= now_s < 6)), now_s)
        supervisor.tick(now_s)
    assert [(event.time_s, event.site, event.kind) for event in supervisor.events] == [
        (3, "a", "alarm"),
        (6, "a", "cleared"),
        (11, "b", "alarm"),
    ]
    assert [(site["health"], site["age_s"]) for site in supervisor.figures(20)["sites"]] == [
        ("ok", 1),
        ("alarm", 20),
    ]
    supervisor.hear(Health(site="b"), 21)
    assert supervisor.events[-1].text == "controller silent: cleared"


def test_a_rollback_is_ordered_until_it_has_happened():
    supervisor = fleet(["a"])
    with pytest.raises(InputError, match="no earlier model"):
        supervisor.ask_to_roll_back("a")
    supervisor.hear(new := Health(site="a", model="m-2", can_roll_back=True), 1)
    supervisor.ask_to_roll_back("a")
    supervisor.hear(new, 2)
    assert supervisor.orders("a").leave == "m-2"
    supervisor.hear(Health(site="a", model="m-1", can_roll_back=True), 3)
    assert supervisor.orders("a").leave is None


def test_a_day_of_history_fits_a_few_hundred_points():
    span = Span()
    for second in range(86_400):
        span.add(second, second)
    assert 200 <= len(span.points) < 400
    assert span.points[0][0] < 300 < 86_000 < span.points[-1][0]
    assert all(0 < time_s - mean < 200 for time_s, mean in span.points)


def test_a_sites_figures_go_on_across_a_restart():
    supervisor = fleet(["a"])
    for now_s, time_s, readings, loss_db in [(30, 30, 900, 1.0), (34, 0, 0, None), (44, 10, 300, 0.2)]:
        supervisor.hear(Health(site="a", time_s=time_s, readings=readings, loss_db=loss_db), now_s)
    (site,) = supervisor.figures(44)["sites"]
    assert (site["readings"], site["loss_db"], site["longest_pause_s"]) == (1200, pytest.approx(0.8), 4)
    assert [event.kind for event in supervisor.events] == ["restart"]
