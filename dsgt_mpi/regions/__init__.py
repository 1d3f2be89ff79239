"""Confidence regions, their distributions, and the reasons to withhold one."""
