"""Train, flash and test controllers for reconfigurable intelligent surfaces."""
