"""Finding a corpus's faults, on one machine or many."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _spread
from ._keywords import takes
from ._native import checking as _native

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._rows import Source
    from .options import CheckKeywords
    from .results import Findings


@takes("CheckKeywords")
def check(source: Source, *, executor: Any = None, **options: Unpack[CheckKeywords]) -> Findings:
    """Decode a whole corpus and list every fault, as `voxmill check` does.

    Faults are returned, not raised: the result is the dict that `--json` prints. `executor` is a Dask
    client or any `concurrent.futures` executor, whose workers must see the same source.
    """
    return _spread.run(_native.check, [source], executor, options)
