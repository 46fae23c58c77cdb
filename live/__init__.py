"""A fleet in operation: the loop, alarms, rollout, the log and the web page."""
