"""What people touch: scenario files, the launcher and the command line."""
