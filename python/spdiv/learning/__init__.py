"""What estimators share: base classes, null spaces, folds, calibration and stored state."""
