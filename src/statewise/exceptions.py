"""The error and the warning that statewise raises about what it is given."""


class StatewiseError(ValueError):
    """Input that statewise cannot use. The message names the place, the cause and the way out."""


class StatewiseWarning(UserWarning):
    """Something that does not stop the job, but that the user should know."""
