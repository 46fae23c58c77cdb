"""Plans made on estimated channels, and judged on the true ones."""

from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.model import Problem, channel_errors
from risfleet.uplink.planners import judge_all, open_scheme
from risfleet.uplink.settings import UplinkSettings

DRAWS, SEED = 1000, 0
TRUSTING = {"estimation.error_db": -20, "estimation.margin": False}
CASES = {
    "Exact channels": {},
    "−20 dB, the paper's problem": TRUSTING | {"schedule.strict": False},
    "−20 dB, no margin": TRUSTING,
    **{f"−{db} dB, with the margin": {"estimation.error_db": -db} for db in (30, 20, 10)},
}

print(
    "| Planner | Plans | Still feasible | Uploads wholly secret | Promised, s | Taken, s |\n"
    + "| --- " * 6
    + "|"
)
for name, changes in CASES.items():
    settings = UplinkSettings().changed(changes)
    true, errors, problem = (
        seeded_draws(settings.layout, DRAWS, SEED),
        channel_errors(settings),
        Problem.from_settings(settings),
    )
    known = errors.seeded_estimates(true, SEED) if errors else true
    found = judge_all(problem, list(open_scheme().plan_all(problem, known)), known, true)
    secret = 1 - found["leaked_uploads"] / found["uploads"]
    print(
        f"| {name} | {found['plans']} | {found['feasible']} | {secret:.1%} "
        f"| {found['promised_latency_s']:.3f} | {found['latency_s']:.3f} |"
    )
