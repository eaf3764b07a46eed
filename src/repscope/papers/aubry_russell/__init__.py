"""Aubry & Russell (2015): scene factors in a trained network's last layers."""
