"""Meshes: read from files or built from parameters, and put in a standard pose."""
