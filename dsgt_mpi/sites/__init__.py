"""One regression over the tables of several sites."""
