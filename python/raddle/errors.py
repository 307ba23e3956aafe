"""The one family of exceptions that Raddle raises."""


class Error(Exception):
    """A mistake in a spec, an argument or the installation. The message names the cause."""
