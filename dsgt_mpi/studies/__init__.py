"""Single runs, coverage studies and the paper's experiment."""
