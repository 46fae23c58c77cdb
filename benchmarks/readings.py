"""Loss against readings, for the classifier and every baseline: the table and figure of docs/beams.md.

python benchmarks/readings.py OUT [MEASURED.toml]
"""

import json
import sys
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario

# Probes and checks.
BEAMS = [(8, 2), (9, 3), (11, 3), (13, 3), (16, 4)]
CAMPUS = [(8, 2), (9, 3), (11, 3), (13, 3), (15, 3), (20, 4)]
MEASURED = [(3, 1), (4, 2), (6, 2), (9, 3)]
METHODS = ["fine-tuned", "global", "nearest", "alone", "best_probe", "exhaustive"]


def losses_db(folder: Path, scenario: str, changes: dict[str, object], seeds: int) -> dict[str, float]:
    """Means over seeds: the fine-tuned model's worst site, and each method's mean over sites."""
    runs = []
    for seed in range(seeds):
        out = folder / f"seed-{seed}"
        if not (out / "summary.json").exists():
            run(
                load_scenario(scenario, changes | {"seed": seed, "training.evaluations": 0}), out, resume=True
            )
        runs.append(json.loads((out / "summary.json").read_text()))
    sites = [
        {"fine-tuned": s, "global": s["global"], **s["baselines"]} for each in runs for s in each["sites"]
    ]
    worst = {"worst site": fmean(each["worst_loss_db"] for each in runs)}
    return worst | {method: fmean(site[method]["loss_db"] for site in sites) for method in METHODS}


def main(out: Path, measured: str | None) -> None:
    studies = [("beams", "beams", {}, BEAMS, 3), ("campus", "campus", {}, CAMPUS, 3)]
    if measured:
        studies += [
            (f"measured, {how}", measured, {"evaluation.split": how}, MEASURED, 5)
            for how in ("random", "ranges")
        ]
    figure = Figure((8, 3 * len(studies) / 2 + 0.4), layout="constrained")
    print(f"| Scenario | Probes + checks | worst site | {' | '.join(METHODS)} |\n" + "| --- " * 9 + "|")
    for axes, (title, scenario, changes, splits, seeds) in zip(
        figure.subplots(len(studies) // 2, 2).flat, studies, strict=True
    ):
        rows = []
        for probes, checks in splits:
            readings = {"observation.probes": probes, "observation.checks": checks}
            folder = out / f"{title.replace(', ', '-')}-{probes}-{checks}"
            rows.append(losses_db(folder, scenario, changes | readings, seeds))
            print(
                f"| {title} | {probes} + {checks} |", *(f"{db:.2f} |" for db in rows[-1].values()), flush=True
            )
        for method in METHODS:
            # Where every site keeps the global model, the first line lies under the second.
            style = {"linewidth": 5 if method == METHODS[0] else 1.5, "markersize": 3, "label": method}
            axes.plot(list(map(sum, splits)), [row[method] for row in rows], "o-", **style)
        axes.set(title=title, xlabel="readings", ylabel="mean loss, dB", xticks=list(map(sum, splits)))
        axes.set_yscale("linear" if changes else "log")
        axes.grid(alpha=0.3)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS), frameon=False
    )
    figure.savefig(out / "readings.png", dpi=100)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) == 3 else None)
