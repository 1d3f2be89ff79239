"""Who talks to whom: graphs, their weights, and what links do to messages."""
