"""One module for each kind of board: its driver, its emulator and its surface, under one name."""
