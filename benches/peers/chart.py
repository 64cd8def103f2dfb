"""One row of the results as an SVG bar chart: each loader's median, and a line over its spread."""

from html import escape

from peers.contenders import LOADERS
from peers.results import Measurement

_WIDTH = 820
_LEFT = 330
_RIGHT = 70
_TOP = 68
_PITCH = 28
_BAR = 18
# The chart has a background of its own, since a page's theme need not be the one that the browser reports.
_STYLE = """
  svg { font: 14px system-ui, sans-serif }
  text { fill: #1f2328 } line { stroke: #1f2328; stroke-width: 1.5 }
  .page { fill: #fff } .note { fill: #59636e; font-size: 12px } .bold { font-weight: 600 }
  .ours { fill: #4493f8 } .peer { fill: #b6bec8 }
  @media (prefers-color-scheme: dark) {
    text { fill: #f0f6fc } line { stroke: #f0f6fc }
    .page { fill: #0d1117 } .note { fill: #9198a1 } .ours { fill: #2f7ae5 } .peer { fill: #565e69 }
  }
"""


def render(measurement: Measurement, title: str) -> str:
    bars = [(loader, cell) for loader in LOADERS if (cell := measurement.measured(loader.name))]
    bars.sort(key=lambda bar: -bar[1].median)
    scale = (_WIDTH - _LEFT - _RIGHT) / max(max(cell.figures) for _, cell in bars)
    height = _TOP + _PITCH * len(bars) + 8
    runs = min(len(cell.figures) for _, cell in bars)
    note = f"Median and range of {runs} runs. {measurement.machine}."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}" role="img">',
        f"<title>{escape(title)}</title>",
        f"<style>{_STYLE}</style>",
        f'<rect class="page" width="{_WIDTH}" height="{height}" rx="6"/>',
        f'<text class="bold" x="16" y="28">{escape(title)}</text>',
        f'<text class="note" x="16" y="47">{escape(note)}</text>',
    ]
    for number, (loader, cell) in enumerate(bars):
        top = _TOP + _PITCH * number
        middle = top + _BAR // 2
        low, high = (_LEFT + scale * figure for figure in (min(cell.figures), max(cell.figures)))
        kind, weight = ("peer", "") if loader.is_peer else ("ours", ' class="bold"')
        name = escape(loader.title)
        parts += [
            f'<text{weight} x="{_LEFT - 10}" y="{middle + 5}" text-anchor="end">{name}</text>',
            f'<rect class="{kind}" x="{_LEFT}" y="{top}" width="{scale * cell.median:.1f}" height="{_BAR}"/>',
            f'<line x1="{low:.1f}" x2="{high:.1f}" y1="{middle}" y2="{middle}"/>',
            *(f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{middle - 4}" y2="{middle + 4}"/>' for x in (low, high)),
            f'<text{weight} x="{high + 8:.1f}" y="{middle + 5}">{cell.median:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
