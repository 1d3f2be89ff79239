"""The recursion, and the recipes that steer it."""
