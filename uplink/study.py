"""The training runs behind the paper's figures, and a folder that keeps their agents."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from ..support.errors import InputError, RisfleetError
from ..support.files import make_folder, write_atomically
from .agent import Agent, AgentSettings
from .baselines import Baseline
from .settings import MAX_ELEMENTS, Schedule, UplinkSettings

CHANNEL_KINDS = ("new", "fixed")


@dataclass(frozen=True)
class Run:
    """One agent to train. `variation` says how it departs from the paper's settings, if it does."""

    uplink: UplinkSettings
    training: AgentSettings
    variation: str = ""

    @property
    def name(self) -> str:
        training = self.training
        parts = (training.algorithm, training.channels, training.baseline, self.variation)
        return "-".join([*filter(None, parts), f"seed{training.seed}"])


def element_counts(settings: UplinkSettings) -> list[int]:
    """The surface sizes of the paper's figure 3(b), about that of `settings`."""
    counts = (round(settings.layout.elements * factor) for factor in (0.2, 0.6, 1, 1.4))
    return sorted({min(max(count, 1), MAX_ELEMENTS) for count in counts})


def planned_runs(settings: UplinkSettings, base: AgentSettings, seeds: int) -> list[Run]:
    """TD3 and DDPG on each seed; and on the first, TD3 with each baseline and each changed setting."""
    settings = settings.changed({"schedule": Schedule()})

    def run(variation: str = "", uplink: UplinkSettings = settings, **changes: Any) -> Run:
        return Run(uplink, base.model_copy(update=changes), variation)

    runs = [
        run(algorithm=algorithm, channels=kind, seed=seed)
        for seed in range(seeds)
        for kind in CHANNEL_KINDS
        for algorithm in ("td3", "ddpg")
    ]
    runs += [run(channels=kind, baseline=name) for kind in CHANNEL_KINDS for name in get_args(Baseline)]
    runs += [run(f"batch{size}", channels="fixed", batch_size=size) for size in (64, 256)]
    runs += [
        run(f"rate{actor:g}", channels="fixed", actor_learning_rate=actor, critic_learning_rate=critic)
        for actor, critic in ((1e-5, 5e-5), (1e-3, 5e-3))
    ]
    return runs + [
        run(f"elements{count}", settings.changed({"layout.elements": count}), channels=kind)
        for kind in CHANNEL_KINDS
        for count in element_counts(settings)
        if count != settings.layout.elements
    ]


def require_torch(alternative: str = "") -> None:
    if not all(map(find_spec, ("torch", "gymnasium", "stable_baselines3"))):
        raise RisfleetError(f"training agents needs torch: pip install 'risfleet[torch]'{alternative}")


@dataclass(frozen=True)
class AgentFolder:
    """Keeps each run's agent as NAME.onnx, so that a study that was stopped goes on where it was."""

    path: Path

    def has(self, run: Run) -> bool:
        """Raises if the folder holds an agent of that name that was trained otherwise."""
        return self._file(run).exists() and bool(self.load(run))

    def load(self, run: Run) -> Agent:
        agent = Agent.load(self._file(run))
        if (agent.card.uplink, agent.card.training) != (run.uplink, run.training):
            raise InputError(
                f"{agent.source} was trained with other settings ({agent.card.training.episodes} episodes); "
                "give the same options as before, or choose another folder"
            )
        return agent

    def train(self, run: Run) -> None:
        from .training import train_agent

        make_folder(self.path)
        write_atomically(self._file(run), train_agent(run.uplink, run.training).model)

    def _file(self, run: Run) -> Path:
        return self.path / f"{run.name}.onnx"
