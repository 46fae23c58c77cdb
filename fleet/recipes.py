"""Recipes: named sets of values for the keys that a scenario leaves out."""

import math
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
_ADAPTIVE_LOCAL = _LOCAL | {"rounds": 200, "step": 0.2, "jitter": 0.35}
_ADAPTIVE: dict[str, Any] = (
    _TUNED_FOR_PROBES | _ADAPTIVE_LOCAL | {"hidden": [64, 96, 48], "batch_size": 128, "rounds": 100}
)
"""With 256 beams, these layers and the patterns of 16 × 16 two-bit elements fill a board's slot of 64 kB."""
_ADAPTIVE_FINE_TUNING = _ADAPTIVE_LOCAL | {"passes": 600.0, "simulated_sweeps": 0}
_USUAL_PATTERNS = 256
_SIMULATED_SWEEPS = 20_000


def recipe_values(
    recipe: str, observation: str, inherits: bool, needs_twin: bool, adaptive_patterns: int = 0
) -> Tables:
    """`inherits`: it starts from an earlier model. `needs_twin`: sites with a surface may lack sweeps.

    `adaptive_patterns` is 0 unless the model is adaptive, and then the codebook's size as far as it is known.
    """
    training, fine_tuning = _PUBLISHED if recipe == "published" else _TUNED, _FINE_TUNING | {"rounds": 0}
    alone = _LOCAL | {"jitter": 0.3}
    if recipe != "published" and observation == "probes":
        training, fine_tuning = _TUNED_FOR_PROBES, _FINE_TUNING
        if adaptive_patterns:
            training, fine_tuning, alone = _ADAPTIVE, _ADAPTIVE_FINE_TUNING, _ADAPTIVE_LOCAL
        if (growth := math.sqrt(adaptive_patterns / _USUAL_PATTERNS)) > 1:
            units = 32 * round(2 * math.sqrt(growth))
            # The usual step kills the hidden units, and the usual blur drowns probes of so many beams.
            step, jitter = _ADAPTIVE["step"], _ADAPTIVE["jitter"]
            gentler: dict[str, Any] = {"step": step / growth ** (2 / 3), "jitter": jitter / growth}
            training, alone = training | gentler | {"hidden": [units, 2 * units, units]}, alone | gentler
            fine_tuning = fine_tuning | gentler | {"rounds": round(fine_tuning["rounds"] * growth)}
        if inherits or needs_twin:
            fine_tuning = fine_tuning | {"simulated_sweeps": _SIMULATED_SWEEPS}
    if recipe != "published" and inherits:
        # More would undo what the earlier model knows.
        training = training | {"rounds": 20, "step": 0.01}
    observation_values = {"align_phase": recipe != "published"}
    return {
        "observation": observation_values,
        "training": training,
        "fine_tuning": fine_tuning,
        "alone": alone,
    }
