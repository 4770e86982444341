"""The networks. Each takes gray levels from 0 to 255, and stores its constructor arguments in `shape`."""
