"""Secure uplink scheduling: who uploads, who jams, with what bandwidth and phases."""
