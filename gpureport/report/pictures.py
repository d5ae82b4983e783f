"""Error maps and textures, sized for the page."""

import base64
import math
from typing import NamedTuple

from gpureport.results.cases import ErrorMap, Pictures

_MAP_SIDE_PX = 320
_TEXTURE_SIDE_PX = 220


class Picture(NamedTuple):
    """An error map or a texture, sized for the page, with the indices for its axes."""

    url: str
    width_px: int
    height_px: int
    last_row: int
    last_column: int
    legend: tuple[tuple[str, str], ...] = ()  # a CSS colour, and what it means


def map_picture(error_map: ErrorMap | None) -> Picture | None:
    if error_map is None or not any(error_map.cells):
        return None
    from gpureport.report import map_image

    rows, columns = len(error_map.cells), max(map(len, error_map.cells))
    # Whole pixels for each cell keep a one-cell edge sharp; a thin map is stretched until it can be seen.
    cell_px = max(1, min(24, _MAP_SIDE_PX // max(rows, columns)))
    width_px, height_px = (count * max(cell_px, math.ceil(24 / count)) for count in (columns, rows))
    *leading, length = error_map.shape or (1,)
    url, legend = _url(map_image.as_png(error_map)), map_image.legend(error_map)
    return Picture(url, width_px, height_px, math.prod(leading) - 1, length - 1, legend)


def side_by_side(pictures: Pictures) -> dict[str, Picture]:
    sizes = pictures.width, pictures.height
    scale = min(24, _TEXTURE_SIDE_PX / max(*sizes, 1))
    width_px, height_px = (max(24, round(size * (int(scale) or scale))) for size in sizes)
    files = {"Got": pictures.got, "Wanted": pictures.wanted, "Difference": pictures.difference}
    return {
        label: Picture(_url(png), width_px, height_px, pictures.height - 1, pictures.width - 1)
        for label, png in files.items()
    }


def _url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
