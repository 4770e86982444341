"""The public interface for custom face detectors."""
