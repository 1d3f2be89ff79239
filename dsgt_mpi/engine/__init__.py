"""Runs an algorithm on a problem over a network, for many replications side by side."""
