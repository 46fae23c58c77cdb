"""Real hardware: board and meter drivers, flashing and board tests."""
