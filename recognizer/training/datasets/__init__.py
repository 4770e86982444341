"""Readers of labeled data. None of them needs torch."""
