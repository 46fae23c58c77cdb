import select
import time
from contextlib import closing

from risfleet.fleet.hosts.remote_site import take_part
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.training import Observer

from .live_fleet import PATIENCE_S, Relay, free_url, in_background


class SlowRelay(Relay):
    """Carries `bytes_per_s`, once that is set."""

    bytes_per_s = None

    def _forward(self, end):
        if self.bytes_per_s and (data := end.recv(16_384)):
            time.sleep(len(data) / self.bytes_per_s)
            (other := self._other_end[end]).sendall(data)
            if select.select([other], [], [], 0)[0]:  # The other direction is no slower for it.
                end.sendall(other.recv(1024))
        else:
            super()._forward(end)


def test_a_model_crosses_a_link_that_takes_longer_than_the_heartbeat_allows(tmp_path, caplog):
    changes = {"site.count": 1, "training.sites_per_round": 1, "training.hidden": [512], "training.rounds": 3}
    faults = {"faults.silence_s": 2, "faults.give_up_s": 20, "training.evaluations": 0}
    scenario, url = load_scenario("city", changes | faults), free_url()

    class SlowSecondRound(Observer):
        def round_ended(self, report):
            relay.bytes_per_s = report.state.weights.nbytes / 3.5 if report.state.round == 1 else None

    with closing(relay := SlowRelay(url)):
        controller = in_background(take_part, scenario, "site-1", relay.url)
        summary = serve(scenario, url, tmp_path, keys=None, observer=SlowSecondRound())
        controller.result(PATIENCE_S)
    assert summary["train_seconds"] > 6
    assert not caplog.messages
    assert (tmp_path / "model.onnx").read_bytes() == run_in_memory(scenario).model
