"""The package's exceptions. Each is also the built-in exception that Python code would expect."""


class Error(Exception):
    """The base of voxmill's exceptions, with the place of the fault where it is known."""

    path: str | None = None
    line: int | None = None
    utterance: str | None = None


class DataError(Error, ValueError):
    """The data breaks the rules of its format, or contradicts itself."""


class UnsupportedError(DataError):
    """The data is valid, but of a kind that voxmill does not handle."""


class LimitError(DataError):
    """The data is past a documented limit."""


class OptionError(Error, ValueError):
    """An option or argument is wrong."""


class UnknownOptionError(OptionError, TypeError):
    """A function has no keyword of this name."""


class UnknownKeyError(Error, KeyError):
    """A symbol, id, column or variable is not in its table."""

    def __str__(self) -> str:
        # KeyError would show the message in quotes.
        return Exception.__str__(self)


class FileError(Error, OSError):
    """The operating system, or a remote store, refused."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""
