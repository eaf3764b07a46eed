"""The recorded forward pass: its operations, layers and receptive fields."""
