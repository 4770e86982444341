"""Collecting labeled examples of expressions, from a guided recording or from files."""
