"""The portable C core for boards, and its ports."""
