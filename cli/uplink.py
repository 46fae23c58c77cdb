"""`risfleet uplink`: plan uploads, train the paper's agents, and compare planners."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..support.errors import InputError, RisfleetError

if TYPE_CHECKING:
    from ..uplink.settings import UplinkSettings

app = typer.Typer(help="Plan uploads that an eavesdropper cannot read.", no_args_is_help=True)

Scenario = Annotated[
    str | None,
    typer.Option(
        help="Take the constants from this scenario's [uplink] table.", show_default="the reference ones"
    ),
]
Changes = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change an [uplink] value, as in convergence.epsilon=0.1."
    ),
]
Strict = Annotated[
    bool, typer.Option("--strict", help="Upload at the secrecy rate, in place of the paper's problem.")
]
Seed = Annotated[int, typer.Option(min=0, help="Fixes every random choice.")]
Draws = Annotated[int, typer.Option(min=1, max=100_000, help="How many channels to draw.")]
Episodes = Annotated[int, typer.Option(help="Episodes of 100 steps for an agent.")]


def _settings(scenario: str | None, changes: list[str] | None) -> UplinkSettings:
    from .uplink_plans import load_uplink_settings

    return load_uplink_settings(scenario, changes or [])


def _strict_or_the_papers(strict: bool, settings: UplinkSettings, changes: list[str] | None) -> bool:
    """Training and comparing reproduce the paper unless the command line says otherwise, and say so."""
    from ..fleet.overrides import parse_assignments

    if not settings.estimation.is_exact:
        raise InputError(
            "the paper's study takes exact channels; leave out `estimation`, or use `uplink plan`"
        )
    typed = {key.removeprefix("uplink."): value for key, value in parse_assignments(changes or []).items()}
    if not (strict := strict or typed.get("schedule.strict") is True):
        typer.echo(
            "This is the paper's problem, whose uploads are only partly secret; --strict protects them.",
            err=True,
        )
    return strict


def _check_new(out: Path) -> None:
    """Refuse before the work, not after it."""
    if out.exists():
        raise InputError(f"{out} already exists; choose another --out, or delete it")
    if not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent}; make it, or choose another --out")


@app.command()
def draw(
    out: Annotated[Path, typer.Option(metavar="CHANNELS.npz", help="The file to write.")],
    draws: Draws = 200,
    estimates: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Also write them with the errors of `estimation`.")
    ] = None,
    seed: Seed = 0,
    scenario: Scenario = None,
    changes: Changes = None,
) -> None:
    """Draw channels from the scenario's layout, and write them to a file."""
    from ..uplink.channel_files import write_channels
    from ..uplink.channels import seeded_draws
    from ..uplink.model import channel_errors

    settings = _settings(scenario, changes)
    layout, errors = settings.layout, channel_errors(settings)
    _check_new(out)
    true = seeded_draws(layout, draws, seed)
    if estimates:
        _check_new(estimates)
        if errors is None or estimates.resolve() == out.resolve():
            raise InputError("--estimates needs a file of its own, and --set estimation.error_db=DB")
        write_channels(estimates, errors.seeded_estimates(true, seed))
    write_channels(out, true)
    print(f"Wrote {out}: n = {draws}, K = {len(layout.devices_m)}, M = {layout.elements}.")


@app.command()
def plan(
    channels: Annotated[
        Path, typer.Argument(metavar="CHANNELS.npz", help="h_kr, h_rb, h_re, h_kb and h_ke.")
    ],
    planner: Annotated[
        str | None,
        typer.Option(help="solver; a baseline on it (fba, rds, random-phases); or an agent's ONNX file."),
    ] = None,
    true: Annotated[
        Path | None, typer.Option(metavar="FILE.npz", help="Judge the plans on these true channels.")
    ] = None,
    bits: Annotated[
        int | None,
        typer.Option(
            min=0, max=3, help="Bits for each phase; 0 for continuous ones. Default: schedule.phase_bits."
        ),
    ] = None,
    strict: Annotated[
        bool | None,
        typer.Option(
            help="Protect the whole upload. --no-strict is the paper's problem. Default: schedule.strict."
        ),
    ] = None,
    require: Annotated[
        list[int] | None,
        typer.Option(metavar="DEVICE", help="A device, counted from 0, that must take part."),
    ] = None,
    scenario: Scenario = None,
    changes: Changes = None,
    seed: Seed = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the plans, phases and all, as JSON.")
    ] = False,
) -> None:
    """Say who uploads, who jams, and with what bandwidth and phases, for each draw in a file.

    A draw with no secure plan is reported with the constraint that failed. If no draw has one, the exit
    status is 1.

    The baselines are the paper's: `fba` has equal shares, `rds` a selection drawn uniformly from those that
    meet the convergence bound, and `random-phases` random phases. An agent needs no torch, keeps the baseline
    that it was trained with, and has its phases rounded by --bits.

    --json prints `format`, `strict` and `plans`. Each plan has `feasible`; `x`, which is 1 for a device that
    uploads and 0 for one that jams; `b`, the shares of the band; `theta`, the phases in radians; `latency_s`;
    `secret_fraction`; and `failed`, which says how each broken constraint is broken. The figures of an
    infeasible plan are null. On estimates it also lists the redundancy, in bit/s for each hertz.
    """
    from ..uplink.channel_files import read_channels
    from ..uplink.model import Problem
    from ..uplink.planners import judge_all, open_scheme
    from .uplink_plans import judged_lines, plans_as_json, plans_as_lines

    settings, draws = _settings(scenario, changes), read_channels(channels)
    problem = Problem.from_settings(
        settings, draws[0].devices, strict=strict, required=require or (), draws=draws
    )
    strict, bits = problem.strict, settings.schedule.phase_bits if bits is None else bits
    scheme = open_scheme(planner or settings.schedule.planner, bits, once=len(draws) == 1)
    outcomes = list(scheme.plan_all(problem, draws, seed))
    judged = judge_all(problem, outcomes, draws, read_channels(true)) if true else None
    if as_json:
        print(json.dumps(plans_as_json(outcomes, strict) | ({"on_true_channels": judged} if judged else {})))
    else:
        print("\n".join([*plans_as_lines(outcomes, strict), *judged_lines(judged)]))
    if failed := [outcome for outcome in outcomes if not outcome.feasible]:
        constraints = ", ".join(sorted({name for outcome in failed for name in outcome.violations}))
        message = (
            f"no secure plan was found for {len(failed)} of {len(outcomes)} draws; failed: {constraints}"
        )
        if len(failed) == len(outcomes):
            raise RisfleetError(message)
        typer.echo(f"warning: {message}", err=True)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="AGENT.onnx", help="Where to write the actor.")],
    algorithm: Annotated[str, typer.Option(help="td3 or ddpg.")] = "td3",
    channels: Annotated[
        str,
        typer.Option(
            help="new: drawn anew each step. fixed: one draw throughout. Or a file: its first draw."
        ),
    ] = "new",
    baseline: Annotated[
        str | None, typer.Option(help="Hold a part of the plan: fba, rds or random-phases.")
    ] = None,
    episodes: Episodes = 300,
    batch_size: Annotated[int, typer.Option(help="Transitions for each update.")] = 128,
    actor_rate: Annotated[float, typer.Option(help="The actor's learning rate.")] = 1e-4,
    critic_rate: Annotated[float, typer.Option(help="The critics' learning rate.")] = 5e-4,
    strict: Strict = False,
    scenario: Scenario = None,
    changes: Changes = None,
    seed: Seed = 0,
) -> None:
    """Train the paper's TD3 or DDPG agent, and export its actor to ONNX. Needs risfleet[torch].

    From the paper come the actor (64 × 64), the critics (512 × 512), the learning rates, the discount of
    0.99, τ = 0.001, the batch, the buffer of 10,000, and the state (18), action (19) and reward (20, 21).

    Our choices are episodes of 100 steps, 1,000 random steps first, and exploration noise of 0.1. A device
    uploads if its action is above 0, shares are a softmax over participants, and θ = π(action + 1). The
    reward is −min(T, 5), less 5 for each broken constraint. A channel in the state keeps its phase, with its
    size on a log scale. Targets use the next state and action, which the paper's (23) misprints.

    Two choices favour the agent: the actor that is kept is the one after the best ten episodes in a row, and
    a plan is the best of ten steps on the same channels.

    The ONNX file maps states (n, 1 + 2K) to actions (n, 2K + M), so it fits only that K and M. Its metadata
    holds the settings and each episode's reward.
    """
    from ..support.files import write_atomically
    from ..uplink.agent import AgentSettings
    from ..uplink.channel_files import read_channels
    from ..uplink.study import require_torch
    from .progress import progress_bar

    settings = _settings(scenario, changes)
    strict = _strict_or_the_papers(strict, settings, changes)
    fixed = read_channels(channels)[0] if Path(channels).suffix else None
    values = {
        "algorithm": algorithm.lower(),
        "channels": "fixed" if fixed else channels.lower(),
        "baseline": baseline and baseline.lower(),
        "strict": strict,
        "seed": seed,
        "episodes": episodes,
        "batch_size": batch_size,
        "actor_learning_rate": actor_rate,
        "critic_learning_rate": critic_rate,
    }
    training = AgentSettings.parse(values, "uplink train")
    _check_new(out)
    require_torch()
    from ..uplink.training import train_agent

    with progress_bar("episodes") as show:
        agent = train_agent(
            settings, training, fixed, lambda done, reward: show(done, episodes, f"reward {reward:.2f}")
        )
    write_atomically(out, agent.model)
    print(f"Wrote {out} after {agent.card.cpu_s:.0f} s; its best reward was {max(agent.card.rewards):.2f}.")
    print(f"Plan with it: risfleet uplink plan CHANNELS.npz --planner {out}")


@app.command()
def compare(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for figures, numbers and agents.")],
    agents: Annotated[
        bool, typer.Option(help="Train and measure 20 agents too, at a few minutes each.")
    ] = True,
    episodes: Episodes = 300,
    seeds: Annotated[
        int, typer.Option(min=1, max=100, help="Seeds for TD3 and DDPG; each adds 4 agents.")
    ] = 1,
    draws: Draws = 200,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the draws that planners are measured on.")] = 0,
    strict: Strict = False,
    scenario: Scenario = None,
    changes: Changes = None,
    processes: Annotated[
        int | None, typer.Option(metavar="P", min=1, help="Agents to train at a time. Default: one a core.")
    ] = None,
) -> None:
    """Measure the solver, TD3, DDPG and the baselines side by side, and draw the paper's figures 2 to 4.

    The numbers go to comparison.json, the solver's first. It then trains 16 agents, and 4 more for each of
    --seeds, into agents/. After Ctrl-C, the same command goes on.
    """
    from ..fleet.secure_uplink.compare import compare_planners, comparison_lines
    from ..uplink.agent import AgentSettings
    from ..uplink.comparison import Comparison
    from .progress import progress_bar

    settings = _settings(scenario, changes)
    strict = _strict_or_the_papers(strict, settings, changes)
    comparison = Comparison(settings, draws, seed, strict)
    training = AgentSettings.parse({"episodes": episodes, "strict": strict}, "uplink compare")
    with progress_bar("agents") as show:
        measurements = compare_planners(comparison, out, training if agents else None, seeds, processes, show)
    print("\n".join(comparison_lines(measurements)))
    print(f"Figures and numbers are in {out}.")
