"""`four-surfaces` with the default recipe, as means over seeds 0 to 4: see docs/results.md."""

from statistics import fmean

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.summary import summarise

for rounds in (50, 100):
    scenarios = [
        load_scenario("four-surfaces", {"seed": seed, "training.rounds": rounds}) for seed in range(5)
    ]
    runs = [summarise(scenario, run_in_memory(scenario)) for scenario in scenarios]
    mean, worst, loss_db = (
        fmean(run[key] for run in runs) for key in ("mean_accuracy", "worst_accuracy", "worst_loss_db")
    )
    print(f"| {rounds} | {mean:.1%} | {worst:.1%} | {loss_db:.2f} |")
