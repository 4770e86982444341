"""Fitting `FittedParameters` to a set of models, on validation data whose terms allow commercial use."""
