"""What the agents minimise: losses, built-in problems with their truth, and the user's own."""
