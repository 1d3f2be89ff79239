"""The ways to get a region from a run, one to a file. All of them see the same path."""
