"""Tests of someone else's controller or server against the protocol."""
