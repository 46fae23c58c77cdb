"""Results in, HTML and figures out. Nothing here starts a run or reads a scenario."""
