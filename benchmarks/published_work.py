"""The work that every contender in the round-rate benchmark does: the published recipe on `four-surfaces`."""

from risfleet.controller.controller import open_data
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.features import ChannelFeatures
from risfleet.models.mlp import Mlp
from risfleet.support.arrays import Floats

SCENARIO = load_scenario("four-surfaces", {"training.recipe": "published"})
NETWORK = Mlp((400, 64, 32, 4))
TRAINING = SCENARIO.training
BATCH_SIZE = int(TRAINING.batch_size)


def training_set(site: int) -> tuple[Floats, Floats]:
    """The features and one-hot targets that the site trains on in `risfleet run`."""
    samples = open_data(SCENARIO.sites()[site]).samples(ChannelFeatures(align_phase=False), "train")
    return samples.features, samples.targets(NETWORK.sizes[-1], 0)
