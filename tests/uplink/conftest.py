from importlib import import_module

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


@pytest.fixture(scope="session")
def train_agent(torch):
    pytest.importorskip("stable_baselines3")
    return import_module("risfleet.uplink.training").train_agent


@pytest.fixture(scope="session")
def make_environment():
    pytest.importorskip("gymnasium")
    return import_module("risfleet.uplink.environment").UplinkEnv
