"""The type of a manifest's rows."""

from typing import TYPE_CHECKING, Any, TypedDict

if TYPE_CHECKING:
    import typing_extensions

    class _Open(typing_extensions.TypedDict, extra_items=Any):  # type: ignore[call-arg]
        """Any other key is a field of the user's own. mypy does not yet know `extra_items`."""
else:

    class _Open(TypedDict):
        pass


class _Always(_Open):
    id: str


class Row(_Always, total=False):
    """One utterance. It has the standard fields that it has values for, and any custom ones."""

    audio: str | bytes
    """An absolute path, a URL or a command, or the bytes of embedded audio."""
    byte_offset: int
    byte_length: int
    sample_rate: int
    start: int
    """The first sample, in the recording."""
    offset: float
    """The start in seconds, where the rate is not known."""
    num_samples: int
    duration: float
    """Seconds."""
    channel: int
    text: str
    speaker: str
    language: str
    split: str
    features: str
    """Where its stored features are."""
