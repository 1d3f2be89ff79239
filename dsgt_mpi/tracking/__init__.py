"""The gradient-tracking recursion, and the two recipes that steer it."""
