"""Recipes: named sets of values for the keys that a scenario leaves out."""

from typing import Any

Tables = dict[str, dict[str, Any]]

_NONE = {"rounds": 0, "step": 0.03, "decay": "cosine", "momentum": 0.8, "jitter": 0.0}
_PAPER = {"hidden": [64, 32], "local_steps": 10, "batch_size": 50, "sites_per_round": 3}

_PUBLISHED: Tables = {
    "observation": {"align_phase": False},
    "training": _PAPER
    | {"algorithm": "fgdra", "rounds": 800, "step": 2e-3, "dual_step": 5e-3, "decay": "none"}
    | {"momentum": 0.0, "jitter": 0.0, "target_power": 0.0},
    "fine_tuning": _NONE,
}
_TUNED_FOR_CHANNELS: Tables = {
    "observation": {"align_phase": True},
    "training": _PAPER
    | {"algorithm": "fgdra-smooth", "rounds": 100, "step": 0.04, "dual_step": 5e-3, "decay": "cosine"}
    | {"momentum": 0.85, "jitter": 0.0, "target_power": 0.0},
    "fine_tuning": _NONE,
}
_TUNED_FOR_PROBES: Tables = {
    "observation": {"align_phase": True},
    "training": _TUNED_FOR_CHANNELS["training"]
    | {
        "hidden": [128, 64],
        "sites_per_round": 8,
        "rounds": 300,
        "step": 0.1,
        "jitter": 0.1,
        "target_power": 4.0,
    },
    "fine_tuning": {"rounds": 100, "step": 0.05, "decay": "cosine", "momentum": 0.8, "jitter": 0.1},
}
_ALONE = {"rounds": 400, "step": 0.1, "decay": "cosine", "momentum": 0.8, "jitter": 0.2}


def recipe_values(recipe: str, observation: str) -> Tables:
    tuned = _TUNED_FOR_PROBES if observation == "probes" else _TUNED_FOR_CHANNELS
    return (_PUBLISHED if recipe == "published" else tuned) | {"alone": _ALONE}
