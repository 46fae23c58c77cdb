import pytest
import tomli_w

from risfleet.fleet.overrides import parse_assignments
from risfleet.fleet.scenario_files import load_scenario, scenario_text
from risfleet.support.errors import InputError

SITE = '[[site]]\nname = "Büro"\nsurface = { rows = 2, columns = 2, pitch_wavelengths = 0.5, bits = 1 }\n'


@pytest.fixture
def load(tmp_path):
    def load(content, changes=None):
        (path := tmp_path / "s.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_scenario(path, changes)

    return load


def test_the_published_recipe_is_the_papers():
    scenario = load_scenario("four-surfaces", {"training.recipe": "published"})
    paper = {"algorithm": "fgdra", "step": 2e-3, "dual_step": 5e-3, "batch_size": 50, "local_steps": 10}
    paper |= {"sites_per_round": 3, "rounds": 800, "hidden": (64, 32)}
    plain = {"decay": "none", "momentum": 0, "jitter": 0, "target_power": 0}
    assert scenario.training.model_dump(include={*paper, *plain}) == paper | plain
    assert (scenario.observation.align_phase, scenario.fine_tuning.rounds) == (False, 0)


def test_the_tuned_recipe_keeps_the_network_and_the_work_of_a_round():
    training = load_scenario().training
    assert (training.hidden, training.local_steps, training.batch_size, training.sites_per_round) == (
        (64, 32),
        10,
        50,
        3,
    )


@pytest.mark.parametrize("name", ["four-surfaces", "beams", "campus", "bench", "secure-uplink"])
def test_a_scenario_survives_init_and_being_saved(load, name):
    scenario = load(scenario_text(name))
    assert load(tomli_w.dumps(scenario.as_tables())) == scenario


def test_asking_for_another_recipe_replaces_the_files_values(load):
    saved = tomli_w.dumps(load_scenario().as_tables())
    published = {"training.recipe": "published"}
    assert load(saved, published).training == load_scenario("four-surfaces", published).training


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows_is_the_same_scenario(load, encoding):
    assert load(SITE.replace("\n", "\r\n").encode(encoding)) == load(SITE)


def test_paths_start_at_the_scenario_and_may_have_backslashes(load, tmp_path):
    scenario = load("[[site]]\nname = 'a'\ndata = 'day 1\\sweeps.CSV'\n")
    assert (scenario.site[0].data, scenario.observation.kind) == (tmp_path / "day 1" / "sweeps.CSV", "probes")


def test_set_reaches_every_site_or_one():
    assignments = [
        "site.train_samples=7",
        "site.half.surface.bits=2",
        "training.hidden=[5]",
        "training.algorithm=drfa",
    ]
    scenario = load_scenario("four-surfaces", parse_assignments(assignments))
    assert [(site.train_samples, site.surface.bits) for site in scenario.site] == [
        (7, 3),
        (7, 2),
        (7, 2),
        (7, 2),
    ]
    assert (scenario.training.hidden, scenario.training.algorithm) == ((5,), "drfa")


def test_campus_spreads_its_transmitters_evenly():
    assert [site.transmitter_azimuth_deg for site in load_scenario("campus").site] == pytest.approx(
        range(-45, 46, 6)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "at least one"),
        (SITE + "[training]\nrouds = 3", "unknown key 'rouds'; did you mean 'rounds'"),
        (SITE.replace("[[site]]", "[[sites]]"), "did you mean 'site'"),
        (SITE.replace("[[site]]", "[site]"), "two brackets"),
        (SITE.replace("bits = 1", "bits = 0"), r"site\[1\].surface.bits: should be greater"),
        (SITE.replace(", bits = 1", ""), "either bits or states"),
        (SITE + SITE.replace("Büro", "BÜRO"), "two sites are named"),
        (SITE.replace("Büro", "../up"), "cannot name a file"),
        (SITE + "labels = 'y.npy'", "does not apply"),
        (SITE + "[training]\nstep = nan", "training.step"),
        (SITE + "[training]\nrounds = true", "`rounds` cannot be true"),
        (SITE + "[training]\nsites_per_round = 2", "more than the 1 sites"),
        (SITE + "[radio]\nreceiver_distance_m = [5, 2]", "lower bound first"),
        (SITE + 'data = "C:\\data\\x.csv"', "single quotes"),
        (SITE + "data = 'x.csv'\n[observation]\nkind = 'channel'", "needs observation.kind = 'probes'"),
        (SITE.replace("rows = 2", "rows = 100000"), "over the limit"),
        (SITE.replace("rows = 2", "rows = 2000") + "train_samples = 9000000", "bytes of samples; the limit"),
        ("format = 2\n" + SITE, "format"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)
