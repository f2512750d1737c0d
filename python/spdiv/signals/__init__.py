"""Covariances of signals, and transformers of trials."""
