"""scikit-learn estimators for stacks of positive definite matrices, one a file or folder."""
