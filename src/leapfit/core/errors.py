"""Exceptions. Each message gives the cause, then the remedy."""


class LeapfitError(Exception):
    """The base of every error that leapfit raises on purpose."""


class InputError(LeapfitError, ValueError):
    """An argument or a table cannot be used as given."""


class ModelError(LeapfitError, RuntimeError):
    """The user's function cannot be sampled."""


class TrainingError(LeapfitError, RuntimeError):
    """An energy could not be trained."""


class FileError(LeapfitError, OSError):
    """A store or a saved model cannot be read or written."""


class LeapfitWarning(UserWarning):
    """The work goes on, but perhaps not as the user meant."""


class NotConvergedWarning(LeapfitWarning):
    """Draws that have not passed the verdict were returned, or put to use."""
