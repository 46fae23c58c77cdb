"""A real site of a scenario: its bench, recording its sweeps, and emulating it."""
