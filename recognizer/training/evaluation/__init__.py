"""Evaluation of models on labeled data, through the same interfaces as in use. It does not import torch."""
