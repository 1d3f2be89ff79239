"""One process or many: control between ranks, and data along the graph's edges."""
