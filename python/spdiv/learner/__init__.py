"""The one self-tuning learner: stacked ridge regressions on views of any input. Start at fit.py."""
