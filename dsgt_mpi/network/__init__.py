"""Graphs, their weights, and the messages that travel along their edges."""
