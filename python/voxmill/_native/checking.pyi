from _typeshed import StrPath
from typing_extensions import Unpack

from ..options import StatsKeywords
from ..results import CorpusStats, Findings

__all__ = ["check", "stats"]

def check(source: StrPath, *, threads: int | None = None, **options: object) -> Findings: ...
def stats(
    source: StrPath, *, threads: int | None = None, **options: Unpack[StatsKeywords]
) -> CorpusStats: ...
