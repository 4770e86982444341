"""Renderer for the camera preview: half-block cells of two pixels, overlaid with boxes and the eye's event frame."""

from itertools import groupby

from PIL import Image

from hci.dashboard.lines import BACKGROUND, DIM, SUCCESS, WARNING, Line, StyledText, center_lines
from hci.dashboard.state import DashboardState
from hci.protocol import Box, Picture

GRAY_LEVEL_COUNT = 24
MAX_INSET_HEIGHT = 12
_GRAYS = [f"#{f'{round(level * 255 / (GRAY_LEVEL_COUNT - 1)):02x}' * 3}" for level in range(GRAY_LEVEL_COUNT)]
_PALETTE = [*_GRAYS, "#3d7bff", "#1d2433", "#ffd9a0"]
"""The gray levels, then the event frame's colors: negative polarity, no event, positive polarity."""
_GRAY_LOOKUP_TABLE = bytes(round(value * (GRAY_LEVEL_COUNT - 1) / 255) for value in range(256))
_EVENT_LOOKUP_TABLE = bytes(GRAY_LEVEL_COUNT + (value > 116) + (value > 140) for value in range(256))
_CELLS = [
    [(" ", f"on {top}") if top == bottom else ("▀", f"{top} on {bottom}") for bottom in _PALETTE] for top in _PALETTE
]
"""Indexed by the palette indices of the top and bottom pixels."""


def render_preview(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return the image scaled to fit, with the event frame below it if there is space, or else in its corner."""
    if not (preview := state.preview) or min(width, height) < 6:
        return center_lines([[("No picture", DIM)]], width, height)
    cells = _convert_to_cells(preview.image, width, height, _GRAY_LOOKUP_TABLE)
    scale = len(cells[0]) / preview.image.width
    for boxes, glyphs, color in (preview.faces, "┏┓┗┛━┃", SUCCESS), (preview.eyes, "╭╮╰╯─│", WARNING):
        for box in boxes:
            for (x, y), glyph in _rasterize_box(box, scale, glyphs).items():
                if 0 <= y < len(cells) and 0 <= x < len(cells[0]):
                    cells[y][x] = glyph, f"bold {color} on {cells[y][x][1].rpartition('on ')[2]}"
    if preview.events:
        free_height = height - len(cells) - 1
        inset_height = min(max(free_height, height // 3), MAX_INSET_HEIGHT)
        inset = _convert_to_cells(preview.events, min(2 * inset_height, width), inset_height, _EVENT_LOOKUP_TABLE)
        inset.insert(0, [(character, f"{DIM} on {BACKGROUND}") for character in "events".center(len(inset[0]))])
        if free_height >= inset_height:
            cells += inset
        else:
            for row, inset_row in zip(reversed(cells), reversed(inset), strict=False):
                row[: len(inset_row)] = inset_row
    return center_lines([_merge_identical_cells(row) for row in cells], width, height)


def _convert_to_cells(source: Picture, width: int, height: int, lookup_table: bytes) -> list[list[StyledText]]:
    """Scale `source` to fit `width` × `height` cells. `lookup_table` maps a pixel value to a palette index."""
    scale = min(width / source.width, 2 * height / source.height)
    size = max(1, round(source.width * scale)), 2 * max(1, round(source.height * scale / 2))
    image = Image.frombytes("L", (source.width, source.height), b"".join(source.rows()))
    pixels = image.resize(size, Image.Resampling.BOX).tobytes().translate(lookup_table)
    rows = [pixels[start : start + size[0]] for start in range(0, len(pixels), size[0])]
    row_pairs = zip(rows[::2], rows[1::2], strict=True)
    return [[_CELLS[top][bottom] for top, bottom in zip(*row_pair, strict=True)] for row_pair in row_pairs]


def _rasterize_box(box: Box, scale: float, glyphs: str) -> dict[tuple[int, int], str]:
    """Return the outline's glyph by (column, row). `glyphs` has four corners, then a horizontal and a vertical edge."""
    x, y, width, height = (value * scale for value in box)
    left, top = round(x - 0.5), round(y / 2 - 0.5)
    right, bottom = max(left + 1, round(x + width - 0.5)), max(top + 1, round((y + height) / 2 - 0.5))
    edges = {(column, row): glyphs[4] for column in range(left, right) for row in (top, bottom)}
    edges |= {(column, row): glyphs[5] for column in (left, right) for row in range(top, bottom)}
    return edges | dict(zip([(left, top), (right, top), (left, bottom), (right, bottom)], glyphs, strict=False))


def _merge_identical_cells(cells: list[StyledText]) -> Line:
    """Merge each run of identical cells into one span, since rendering cost is proportional to the span count."""
    return [(text * len(list(run)), style) for (text, style), run in groupby(cells)]
