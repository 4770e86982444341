"""Multi-face tracking and selection of the primary person."""
