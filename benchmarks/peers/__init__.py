"""The same work without dsgt-mpi. Each module runs as a script, and prints its result as JSON."""
