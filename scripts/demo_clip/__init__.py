"""Rendering modules for scripts/make_demo_clip.py."""
