"""Speed, against peers and limits. `python -m benchmarks --help` lists the tables."""
