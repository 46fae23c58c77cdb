import pytest

from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.model import Problem
from risfleet.uplink.settings import UplinkSettings


@pytest.fixture(scope="session")
def problem():
    return Problem.from_settings(UplinkSettings(), strict=False)


@pytest.fixture(scope="session")
def draws():
    return seeded_draws(UplinkSettings().layout, 200, seed=11)
