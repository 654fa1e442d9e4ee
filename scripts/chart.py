"""Draw the ratios in the table of docs/performance.md as docs/performance.svg."""

import math
import re
from html import escape

from environments import ROOT

PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/performance.svg"
TICKS = (0.5, 1, 2, 5, 10, 20)
WIDTH, LABELS, ROW, TOP = 860, 330, 16, 62
#: From which ratio on a bar has each colour.
COLOURS = ((2, "#2b6cb0"), (1, "#b7791f"), (0, "#c53030"))


def ratios(page: str) -> list[tuple[float, str]]:
    """The fifth cell of each row that has a ratio there, with the second."""
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in page.splitlines() if line[:1] == "|"]
    found = ((re.fullmatch(r"([\d.]+)x", cells[4]), cells[1]) for cells in rows)
    return sorted(((float(ratio[1]), name.replace("`", "")) for ratio, name in found if ratio), reverse=True)


def draw(page: str) -> str:
    bars = ratios(page)
    least, most = min(bars[-1][0], TICKS[0]) / 1.5, bars[0][0] * 1.4
    bottom = TOP + ROW * len(bars)

    def x(ratio: float) -> int:
        return LABELS + round((WIDTH - LABELS) * math.log(ratio / least) / math.log(most / least))

    def text(left: int, top: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}" '
        'font-family="sans-serif" font-size="11" fill="#1a202c">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-size="15">{text(12, 24, "Speed of voxmill over that of the fastest peer (log scale)")}</g>',
    ]
    for tick in TICKS:
        parts.append(f'<path d="M{x(tick)} {TOP - 6}V{bottom}" stroke="#cbd5e0"/>')
        parts.append(text(x(tick), TOP - 11, f"{tick}x", "middle"))
    for number, (ratio, name) in enumerate(bars):
        top, (left, right) = TOP + ROW * number, sorted((x(1), x(ratio)))
        colour = next(colour for start, colour in COLOURS if ratio >= start)
        parts.append(f'<rect x="{left}" y="{top}" width="{right - left}" height="12" fill="{colour}"/>')
        parts += [text(LABELS, top + 10, name, "end"), text(right + 4, top + 10, f"{ratio:g}x")]
    return "\n".join([*parts, "</svg>", ""])


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text()))
