"""Recorders: a hub's messages to .jsonl, and frames with their events to .aedat4."""
