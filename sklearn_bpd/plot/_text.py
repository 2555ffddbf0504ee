"""Drawing user-supplied text: wrapped, not parsed as math, and in a font that has its glyphs.

Text widths are in units of one lowercase ASCII character.
"""

import textwrap
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

# A wider x label would overlap the axis's offset text, such as "1e9".
_MAX_UNPADDED_LABEL_WIDTH = 28
_REGULAR_FONT_WEIGHT = 400


def wrap_text(value: Any, width: int, max_lines: int = 4) -> str:
    """Return `str(value)` wrapped to `width`. Beyond `max_lines`, its middle is elided."""
    text = "".join(character if character.isprintable() else " " for character in str(value))
    for line_length in range(width, 0, -1):
        lines = textwrap.wrap(text, line_length)
        if estimate_text_width(lines) <= width:
            break
    if len(lines) <= max_lines:
        return "\n".join(lines)
    if max_lines == 1:
        prefix_length = line_length // 2
        suffix_length = line_length - prefix_length
        return f"{text[:prefix_length].strip()}…{text[-suffix_length:].strip()}"
    # Wrapping the reversed remainder fills the last line, which could otherwise be a single word.
    remainder = " ".join(lines[max_lines - 1 :])
    last_line = textwrap.wrap(remainder[::-1], line_length)[0][::-1]
    return "\n".join(lines[: max_lines - 1]) + f"…\n{last_line}"


def estimate_text_width(texts: Iterable[str]) -> float:
    """Return the approximate width of the widest line in `texts`, or 0 if there is none."""
    lines = (line for text in texts for line in text.split("\n"))
    return max((sum(map(_estimate_character_width, line)) for line in lines), default=0.0)


def _estimate_character_width(character: str) -> float:
    if character in "MWmw%@" or unicodedata.east_asian_width(character) in "WF":
        return 1.8
    if character.isupper():
        return 1.3
    return 1.0 if character.isascii() else 1.15


def count_max_lines(texts: Iterable[str]) -> int:
    """Return the largest line count among `texts`, or 1 if there is none."""
    return 1 + max((text.count("\n") for text in texts), default=0)


def set_verbatim(*texts: Text) -> None:
    """Disable math and TeX parsing in `texts`, and add fallback fonts for missing glyphs."""
    for text in texts:
        text.set(parse_math=False, usetex=False)
        font_path = font_manager.findfont(text.get_fontproperties())
        missing_characters = set(text.get_text()) - _read_font_characters(font_path) - {"\n"}
        if fallback_families := _find_fallback_families(missing_characters):
            text.set_fontfamily([*text.get_fontfamily(), *fallback_families])


def set_x_label(ax: Axes, label: str) -> None:
    """Set the x label of `ax` verbatim, with extra padding if `label` is wide."""
    is_wide = estimate_text_width([label]) > _MAX_UNPADDED_LABEL_WIDTH
    set_verbatim(ax.set_xlabel(label, labelpad=16 if is_wide else None))


@cache
def _read_font_characters(font_path: str) -> frozenset[str]:
    """Return the characters that have a glyph in the font file `font_path`."""
    try:
        return frozenset(map(chr, font_manager.get_font(font_path).get_charmap()))
    except OSError, RuntimeError:
        # Matplotlib's font cache can list files that were deleted.
        return frozenset()


def _find_fallback_families(characters: set[str]) -> list[str]:
    """Return the names of installed font families that together cover `characters`, if any do.

    Matplotlib falls back only to the families that a text lists. Listing every installed font
    instead takes seconds per figure, and keeps all the font files open.
    """
    families = []
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    fonts.sort(key=lambda font: (font.weight != _REGULAR_FONT_WEIGHT, font.name))
    for font in fonts:
        if not characters:
            break
        # The font "Last Resort" has a placeholder glyph for every character.
        if not font.name.startswith("Last") and characters & _read_font_characters(font.fname):
            families.append(font.name)
            characters = characters - _read_font_characters(font.fname)
    return families
