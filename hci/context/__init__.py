"""The history of the primary person, which the hub and the chat tools share."""
