"""What fewer bits a weight save and cost, as means over seeds 0 to 4: see docs/results.md."""

from statistics import fmean

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.studies.trials import Trial, run_trial
from risfleet.fleet.summary import summarise


def scenarios(name, bits):
    changes = {"training.update_bits": bits, "training.evaluations": 0}
    return [load_scenario(name, changes | {"seed": seed}) for seed in range(5)]


print("| Bits | MB up | MB down | Mean | Worst site | `secure-uplink`: air time, s | Its worst site |")
for bits in (32, 4, 2):
    runs = [summarise(each, run_in_memory(each)) for each in scenarios("four-surfaces", bits)]
    up, down, mean, worst = (
        fmean(run[key] for run in runs)
        for key in ("bytes_up", "bytes_down", "mean_accuracy", "worst_accuracy")
    )
    runs = [run_trial(Trial(each)) for each in scenarios("secure-uplink", bits)]
    air_time_s, its_worst = (fmean(run[key] for run in runs) for key in ("air_time_s", "worst_accuracy"))
    print(
        f"| {bits} | {up / 1e6:.2f} | {down / 1e6:.2f} | {mean:.2%} | {worst:.2%} "
        f"| {air_time_s:.2f} | {its_worst:.2%} |",
        flush=True,
    )
