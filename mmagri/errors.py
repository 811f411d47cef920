"""The one error that means "the input is wrong", as opposed to "mmagri is wrong"."""


class InputError(ValueError):
    """A user's mistake. The message names the file, the cause and the fix; commands exit with status 2."""
