"""Estimates, their covariances, regions and tests."""
