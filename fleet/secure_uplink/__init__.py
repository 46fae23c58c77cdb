"""The uplink planner in a fleet's runs and on the command line."""
