"""The one error that means the user can fix the problem."""


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""
