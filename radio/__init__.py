"""Surfaces, codebooks, channels and sweep tables."""
