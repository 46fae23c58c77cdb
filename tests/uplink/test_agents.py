import numpy as np
import pytest

from risfleet.support.errors import InputError, RisfleetError
from risfleet.uplink.agent import Agent, AgentSettings
from risfleet.uplink.baselines import Held
from risfleet.uplink.channels import Channels
from risfleet.uplink.decision import plan_from_action
from risfleet.uplink.model import Problem, assess
from risfleet.uplink.settings import UplinkSettings
from risfleet.uplink.solver import Solver

# One device, whose weak direct path two elements can triple or cancel; nobody listens.
TOY = Channels(
    h_kr=np.full((1, 2), 1e-3, complex),
    h_rb=1e-4 * np.exp(1j * np.array([1.7, -1.7])),
    h_re=np.zeros(2, complex),
    h_kb=np.full(1, 1e-7, complex),
    h_ke=np.zeros(1, complex),
)
QUICK = {
    "channels": "fixed",
    "episodes": 16,
    "exploration_noise": 0.3,
    "episode_steps": 50,
    "random_steps": 300,
    "critic_layers": (64, 64),
    "actor_learning_rate": 5e-4,
    "critic_learning_rate": 5e-3,
    "discount": 0,
}


@pytest.mark.parametrize("algorithm", ["td3", "ddpg"])
def test_agents_learn_a_toy_case(train_agent, algorithm):
    settings = UplinkSettings(model_bits=12e6)
    problem = Problem.from_settings(settings, devices=1, strict=False)
    agent = train_agent(settings, AgentSettings(algorithm=algorithm, **QUICK), TOY)
    untrained = train_agent(settings, AgentSettings(algorithm=algorithm, **QUICK | {"episodes": 1}), TOY)

    best_s = Solver().plan(problem, TOY).latency_s
    outcome = Agent(agent.model).plan(problem, TOY)
    assert untrained.plan(problem, TOY).latency_s > 1.6 * best_s
    assert outcome.feasible
    assert outcome.latency_s < 1.2 * best_s
    assert agent.card.rewards[-1] > agent.card.rewards[0] + 2


def test_a_seed_fixes_the_actor(train_agent, problem, draws):
    training = AgentSettings(episodes=1, episode_steps=12, random_steps=6)
    first, again, other = (
        train_agent(UplinkSettings(), training.model_copy(update={"seed": seed})) for seed in (0, 0, 1)
    )
    phases = [agent.plan(problem, draws[0]).plan.theta for agent in (first, again, other)]
    np.testing.assert_array_equal(phases[0], phases[1])
    assert not np.allclose(phases[0], phases[2])
    assert set(Agent(first.model, bits=1).plan(problem, draws[0]).plan.theta) <= {0, np.pi}
    with pytest.raises(InputError, match="trained for 5 devices and 50 elements"):
        first.plan(problem, TOY)


def test_the_faster_critic_has_the_same_gradients_as_the_librarys(torch, train_agent, make_environment):
    from risfleet.uplink.training import Policy

    environment = make_environment(UplinkSettings())
    spaces = (environment.observation_space, environment.action_space, lambda _: 1e-3)
    ours, theirs = (kind(*spaces, net_arch=[512, 512]).critic for kind in (Policy, Policy.__base__))
    theirs.load_state_dict(ours.state_dict())
    generator = torch.Generator().manual_seed(0)
    states = torch.rand(8, 11, generator=generator)
    actions = torch.rand(8, 60, generator=generator, requires_grad=True)
    gradients = [
        torch.autograd.grad(critic.q1_forward(states, actions).sum(), actions)
        + torch.autograd.grad(sum(critic(states, actions)).sum(), list(critic.parameters()))
        for critic in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("baseline", [None, "fba", "rds", "random-phases"])
def test_the_environment_follows_gymnasiums_rules(make_environment, baseline):
    from gymnasium.utils.env_checker import check_env

    check_env(make_environment(UplinkSettings(), baseline=baseline), skip_render_check=True)


def test_rewards_come_from_the_model(make_environment, problem, draws):
    plan = Solver().plan(problem, draws[0]).plan
    action = np.concatenate([2 * plan.x - 1, np.zeros(5), plan.theta / np.pi - 1])
    outcome = assess(problem, draws[0], plan_from_action(action, problem, Held()))
    environment = make_environment(UplinkSettings(), draws[0], episode_steps=2)
    environment.reset(seed=0)
    assert outcome.feasible
    assert environment.step(action)[1:4] == (-outcome.latency_s, False, False)
    # With nobody uploading, latency is at its cap and the convergence bound is broken.
    assert environment.step(-np.ones(60))[1:4] == (-10, False, True)


def test_channels_are_new_each_step_unless_fixed(make_environment, draws):
    for fixed, distinct in ((None, 3), (draws[0], 1)):
        environment = make_environment(UplinkSettings(), fixed)
        environment.reset(seed=0)
        assert len({environment.step(np.ones(60))[4]["latency_s"] for _ in range(3)}) == distinct


def test_an_agent_that_diverged_is_not_returned(train_agent):
    rates = {"actor_learning_rate": 1e30, "critic_learning_rate": 1e30}
    training = AgentSettings(episodes=1, episode_steps=20, random_steps=2, critic_layers=(8,), **rates)
    with pytest.raises(RisfleetError, match="diverged"):
        train_agent(UplinkSettings(), training)
