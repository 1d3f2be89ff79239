"""Exact sums over all agents' samples: the warm-up, the corrected estimate and its covariance."""
