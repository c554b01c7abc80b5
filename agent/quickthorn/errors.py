"""The errors that reach a user as one line and no traceback."""


class QuickthornError(Exception):
    """The job could not be finished, though its input was sound. The message says why, in one line."""

    exit_status = 1


class InputError(QuickthornError, ValueError):
    """Something that the user gave is wrong. The message names the cause and what to do, in one line."""

    exit_status = 2
