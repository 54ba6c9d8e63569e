"""Draws speeds as an SVG bar chart. Each group of bars has its own scale, since only ratios count."""

from html import escape

from programs import Result

COLOURS = {"samovar": "#c2410c", "llama.cpp": "#9ca3af", "ik_llama.cpp": "#4b5563", "OpenVINO": "#7aa2c4"}
LABELS, COLUMN, LONGEST_BAR = 180, 300, 240  # widths
HEAD, BAR, GAP = 60, 13, 14  # heights


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" style="{style}">{escape(words)}</text>'


def box(x: float, y: float, width: float, program: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:.0f}" height="{BAR - 2}" fill="{COLOURS[program]}"/>'


def bars(x: int, top: int, speeds: dict[str, float]) -> list[str]:
    parts = []
    for place, (program, speed) in enumerate(speeds.items()):
        y, width = top + place * BAR, round(LONGEST_BAR * speed / max(speeds.values()))
        figure = f"{speed:.0f}" if speed >= 100 else f"{speed:.1f}"
        parts.append(box(x, y, width, program) + text(x + width + 5, y + BAR - 3, figure, "font-size:11px"))
    return parts


def draw(rows: dict[str, dict[str, Result]]) -> str:
    """`rows` has the results of each program, for each model."""
    names = list(dict.fromkeys(name for results in rows.values() for name in results))
    parts = [
        box(LABELS + 120 * place, 11, BAR - 2, name) + text(LABELS + 120 * place + 16, 21, name)
        for place, name in enumerate(names)
    ]
    for column, title in enumerate(["Prefill, tokens a second", "Decode, tokens a second"]):
        parts.append(text(LABELS + column * COLUMN, HEAD - 10, title, "font-weight:bold"))
    top = HEAD
    for label, results in rows.items():
        parts.append(text(10, top + len(results) * BAR / 2 + 3, label))
        parts += bars(LABELS, top, {name: result.prompt for name, result in results.items()})
        parts += bars(LABELS + COLUMN, top, {name: result.generation for name, result in results.items()})
        top += len(results) * BAR + GAP
    size = f'width="{LABELS + 2 * COLUMN}" height="{top}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#111827">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
