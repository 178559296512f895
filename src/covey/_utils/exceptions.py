"""covey's exception and warning types."""


class InputError(ValueError):
    """Invalid input. The message is one line that names the cause and, where there is one, the remedy."""


class DriftWarning(UserWarning):
    """New rows differ from the rows that a model was fitted on, so their labels may be wrong."""
