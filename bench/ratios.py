"""Sets each of voxmill's figures beside the peers', or another build's, from the same run."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Any


def ratio_table(rows: Iterable[dict[str, Any]]) -> str:
    """A Markdown table of median throughputs. Each ratio is voxmill's over that peer's."""
    rates: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if "error" not in row:
            rates[row["job"], row["unit"]][row["peer"]].append(row["throughput"])
    lines = ["| Job | Unit | voxmill | Peers, fastest first (ratio) |", "|---|---|---|---|"]
    for (job, unit), by_peer in rates.items():
        medians = sorted(((statistics.median(all), peer) for peer, all in by_peer.items()), reverse=True)
        peers = [(rate, peer) for rate, peer in medians if not peer.startswith("voxmill")]
        for ours, name in (entry for entry in medians if entry not in peers):
            beside = "; ".join(f"{peer} {rate:,.0f} ({ours / rate:.2f}x)" for rate, peer in peers)
            variant = name.removeprefix("voxmill").replace("-", " ")
            lines.append(f"| `{job}`{variant} | {unit} | {ours:,.0f} | {beside} |")
    return "\n".join(lines)


def baseline_table(rows: list[dict[str, Any]]) -> str:
    """A Markdown table of the current build's throughput over the baseline's. `rows` come in pairs,
    one of each build, and each pair gives a ratio."""
    pairs: dict[tuple[str, str, str], list[tuple[float, float]]] = defaultdict(list)
    for pair in zip(rows[::2], rows[1::2], strict=True):
        if not any("error" in row for row in pair):
            old, new = sorted(pair, key=lambda row: row["build"] == "current")
            pairs[new["job"], new["peer"], new["unit"]].append((old["throughput"], new["throughput"]))
    lines = ["| Job | Case | Unit | Baseline | Current | Median ratio | Range |", "|---" * 7 + "|"]
    for (job, peer, unit), rates in pairs.items():
        medians = " | ".join(f"{statistics.median(build):,.0f}" for build in zip(*rates, strict=True))
        ratios = [new / old for old, new in rates]
        spread = f"{statistics.median(ratios):.3f} | {min(ratios):.3f} to {max(ratios):.3f}"
        lines.append(f"| `{job}` | {peer} | {unit} | {medians} | {spread} |")
    return "\n".join(lines)
