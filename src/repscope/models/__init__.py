"""Loading networks, reading their layers, and evaluating them fast."""
