"""The self-tuning models of matrices: the learner on tangent spaces, the Stein kernel, or both."""
