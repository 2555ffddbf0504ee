"""The scikit-learn estimator and the stages of `fit`."""
