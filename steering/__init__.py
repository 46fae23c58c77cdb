"""Every way of choosing a pattern from readings, with no I/O."""
