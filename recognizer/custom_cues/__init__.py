"""Cues that a user trains from examples, with `hci train-cues`."""
