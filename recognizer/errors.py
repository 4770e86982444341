"""The exception for errors that the user can correct."""


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause and, where there is one, the fix."""
