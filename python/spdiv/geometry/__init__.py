"""Divergences, means and matrix functions."""
