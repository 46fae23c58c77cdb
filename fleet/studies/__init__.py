"""Comparisons of algorithms over seeds and settings, and the study of the FGDRA paper."""
