"""SEEN, the spiking network that reads one eye, and the events that feed it."""
