"""Commands, progress bars and terminal tables. Nothing imports this folder."""
