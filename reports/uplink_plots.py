"""The secure-uplink paper's figures 2 to 4, drawn from our own runs."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from ..support.files import write_atomically
from ..uplink.agent import Agent, AgentCard
from ..uplink.comparison import SOLVER, Measurement
from ..uplink.study import Run

_SWEEP_AXES = {
    "model_bits": ("Model size, Mbit", 1e6),
    "elements": ("Elements", 1),
    "bandwidth_hz": ("Bandwidth, MHz", 1e6),
    "epsilon": ("Bandwidth, MHz", 1e6),
}
CHANNEL_TITLES = {"new": "New channels each round", "fixed": "One fixed channel"}
_COLOURS = {SOLVER: "C0", "TD3": "C1", "DDPG": "C2"}
_STYLES = {"": "o-", "FBA": "s--", "RDS": "^:", "random phases": "x-."}
_EPISODES_SMOOTHED = 10


def draw_rewards(agents: Mapping[Run, Agent], path: Path) -> None:
    """Figure 2: TD3's reward by batch size and by learning rate, and TD3 against DDPG."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    by_batch, by_rate, *by_agent = figure.subplots(2, 2).flat
    cards = [(run.variation, agent.card) for run, agent in agents.items() if run.training.baseline is None]
    for variation, card in cards:
        training = card.training
        if (training.algorithm, training.channels, training.seed) != ("td3", "fixed", 0):
            continue
        if variation == "" or variation.startswith("batch"):
            _draw_curve(by_batch, [card], f"batch {training.batch_size}")
        if variation == "" or variation.startswith("rate"):
            rates = f"actor {training.actor_learning_rate:g}, critic {training.critic_learning_rate:g}"
            _draw_curve(by_rate, [card], rates)
    by_batch.set_title("TD3 by batch size, one fixed channel")
    by_rate.set_title("TD3 by learning rate, one fixed channel")
    for axes, kind in zip(by_agent, ("fixed", "new"), strict=True):
        for algorithm in ("td3", "ddpg"):
            seeds = [
                card
                for variation, card in cards
                if (variation, card.training.algorithm, card.training.channels) == ("", algorithm, kind)
            ]
            _draw_curve(axes, seeds, algorithm.upper() + (f", {len(seeds)} seeds" if len(seeds) > 1 else ""))
        axes.set_title(CHANNEL_TITLES[kind])
    for axes in figure.axes:
        axes.set(xlabel="Episode", ylabel=f"Reward a step, last {_EPISODES_SMOOTHED} episodes")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    _save(figure, path)


def _draw_curve(axes: Axes, seeds: Sequence[AgentCard], label: str) -> None:
    """The mean over seeds, with their range shaded."""
    rewards = np.array([card.rewards for card in seeds])
    episodes = np.arange(1, rewards.shape[1] + 1)
    smooth = np.array([rewards[:, max(0, end - _EPISODES_SMOOTHED) : end].mean(axis=1) for end in episodes])
    (line,) = axes.plot(episodes, smooth.mean(axis=1), label=label)
    axes.fill_between(episodes, smooth.min(axis=1), smooth.max(axis=1), color=line.get_color(), alpha=0.15)


def draw_latencies(measurements: Iterable[Measurement], kind: str, sweeps: Sequence[str], path: Path) -> None:
    """Figures 3 and 4: a column for each sweep, with the share of feasible plans under each latency."""
    figure = Figure(figsize=(2.5 + 3.2 * len(sweeps), 5.2), layout="constrained")
    grid = figure.subplots(2, len(sweeps), sharex="col", sharey="row", squeeze=False, height_ratios=(5, 2))
    # ε matters in few draws, so it moves the mean and hardly the median.
    by_mean = "epsilon" in sweeps
    lines: dict[tuple[str, str], list[Measurement]] = {}
    for point in measurements:
        if point.channels == kind and point.sweep in sweeps:
            lines.setdefault((point.sweep, point.planner), []).append(point)
    for (sweep, label), points in lines.items():
        upper, lower = grid[:, sweeps.index(sweep)]
        title, unit = _SWEEP_AXES[sweep]
        planner, _, baseline = label.partition(" + ")
        values = [point.value / unit for point in points]
        latencies_s = [p.feasible_mean_s if by_mean else p.feasible_median(p.latency_s) for p in points]
        shares = [100 * point.feasible_share for point in points]
        style = {"color": _COLOURS.get(planner), "markersize": 4, "linewidth": 1.2}
        upper.plot(values, latencies_s, _STYLES[baseline], label=label, **style)
        lower.plot(values, shares, _STYLES[baseline], **style)
        lower.set_xlabel(title)
    latency, feasible = grid[:, 0]
    if not by_mean and any(point.feasible_share for points in lines.values() for point in points):
        latency.set_yscale("log")
        latency.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        latency.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        latency.yaxis.set_minor_formatter(NullFormatter())
    latency.set_ylabel(f"{'Mean' if by_mean else 'Median'} latency of feasible plans, s")
    feasible.set(ylabel="Feasible, %", ylim=(-5, 105))
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.suptitle(CHANNEL_TITLES[kind])
    figure.legend(*latency.get_legend_handles_labels(), loc="outside right center", fontsize="small")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=90)
    write_atomically(path, content.getvalue())
