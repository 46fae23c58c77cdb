"""Recipes: named sets of values for the keys that a scenario leaves out."""

from typing import Any

Tables = dict[str, dict[str, Any]]

_PUBLISHED: dict[str, Any] = {
    "algorithm": "fgdra",
    "hidden": [64, 32],
    "rounds": 800,
    "sites_per_round": 3,
    "local_steps": 10,
    "batch_size": 50,
    "step": 2e-3,
    "dual_step": 5e-3,
    "decay": "none",
    "momentum": 0.0,
    "jitter": 0.0,
    "target_power": 0.0,
}
_TUNED = _PUBLISHED | {
    "algorithm": "fgdra-smooth",
    "rounds": 100,
    "step": 0.04,
    "decay": "cosine",
    "momentum": 0.85,
}
_LOCAL: dict[str, Any] = {"rounds": 400, "step": 0.1, "decay": "cosine", "momentum": 0.8, "jitter": 0.2}
_TUNED_FOR_PROBES = (
    _TUNED | _LOCAL | {"hidden": [128, 64], "rounds": 300, "sites_per_round": 8, "target_power": 6.0}
)
_FINE_TUNING = _LOCAL | {"rounds": 2000, "passes": 50.0, "step": 0.03, "simulated_sweeps": 0}


def recipe_values(recipe: str, observation: str, inherits: bool, measured_surface: bool) -> Tables:
    """`inherits`: it starts from an earlier model. `measured_surface`: a site has both data and a surface."""
    training, fine_tuning = _PUBLISHED if recipe == "published" else _TUNED, _FINE_TUNING | {"rounds": 0}
    if recipe != "published" and observation == "probes":
        training, fine_tuning = _TUNED_FOR_PROBES, _FINE_TUNING
        if inherits or measured_surface:
            fine_tuning = fine_tuning | {"simulated_sweeps": 20_000}
    if recipe != "published" and inherits:
        training = training | {"rounds": 20, "step": 0.01}  # More would undo what the earlier model knows.
    observation_values = {"align_phase": recipe != "published"}
    return {
        "observation": observation_values,
        "training": training,
        "fine_tuning": fine_tuning,
        "alone": _LOCAL | {"jitter": 0.3},
    }
