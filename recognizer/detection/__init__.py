"""Face detection: the detector, its schedule, and viewing conditions."""
