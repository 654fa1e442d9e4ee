from typing_extensions import Unpack

from .._rows import Source
from ..options import StatsKeywords
from ..results import CorpusStats, Findings

__all__ = ["check", "stats"]

def check(source: Source, *, threads: int | None = None, **options: object) -> Findings: ...
def stats(source: Source, *, threads: int | None = None, **options: Unpack[StatsKeywords]) -> CorpusStats: ...
