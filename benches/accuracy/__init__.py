"""The classifiers beside their peers: `python -m accuracy` rewrites docs/accuracy.md."""
