"""Tsai and Cox (2016): shallow against deep random networks, and what predicts their accuracy."""
