import msgpack
import pytest

from risfleet.controller.controller import Controller
from risfleet.controller.learner import Learner
from risfleet.ps import messages as m
from risfleet.ps.wire import encode
from risfleet.support.errors import RisfleetError

from .test_coordinator import Fleet


@pytest.mark.parametrize(
    ("came_whole", "expected"),
    [(True, {"readings": 4, "loss_db": 0}), (False, {"readings": 4.4, "most_readings": 6, "loss_db": -1})],
)
def test_a_server_of_the_first_release_gets_scores_that_it_takes(monkeypatch, came_whole, expected):
    score = m.Score(accuracy=1, loss_db=-1, readings=4.4, most_readings=6)
    monkeypatch.setattr(
        Controller, "answer", lambda *_: m.Evaluation(score=score, baselines={"bayes": score})
    )
    controller = Controller(Fleet().scenario.site_named("half"), takes_pieces=True)
    reply = msgpack.unpackb(controller.handle(encode(1, m.Evaluate(model=b"")), came_whole=came_whole))[2]
    assert reply["score"] == reply["baselines"]["bayes"] == {"accuracy": 1, **expected}


def test_sites_whose_last_test_is_always_refused_do_not_hold_the_server_for_ever(monkeypatch):
    evaluate, last_tests = Learner.evaluate, []

    def wrong_at_the_end(learner, request):
        last_tests.append(request.baselines)
        assert len(last_tests) < 100
        return m.Ready() if request.baselines else evaluate(learner, request)

    monkeypatch.setattr(Learner, "evaluate", wrong_at_the_end)
    with pytest.raises(RisfleetError, match="no quorum"):
        Fleet().run()
