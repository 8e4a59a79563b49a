"""A map as a still picture."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont, PngImagePlugin

from roadweave.imagery.files import OUTPUT_TAG
from roadweave.viewer.backdrop import picture_of
from roadweave.viewer.content import Content
from roadweave.viewer.themes import ACCESS, CASING, WHITE, Style

if TYPE_CHECKING:
    from roadweave.viewer.backdrop import Backdrop

SIDE_PX = 1600
LEGEND_PX, ROW_PX = 330, 34
BACKGROUND = "#30343a"
# With pixels coarser than this, casings would fill the picture.
NEAR_PIXEL_M = 8
SUBPIXEL_BITS = 4
NUMBERED_REPAIRS = 20


def write_picture(content: Content, backdrop: "Backdrop | None", path: Path) -> None:
    """The first theme over the imagery, and beside it a legend and a scale bar."""
    pixel = max(content.frame.width, content.frame.height) / SIDE_PX
    grid = content.frame.grid(pixel)
    picture = Image.new("RGB", (grid.columns, grid.rows), BACKGROUND)
    if backdrop:
        imagery = picture_of(backdrop.scene(pixel), grid.whole)
        picture.paste(imagery, mask=imagery)
    sheet = Image.new("RGB", (grid.columns + LEGEND_PX, max(grid.rows, 18 * ROW_PX)), WHITE)
    picture = Image.fromarray(_with_edges(np.array(picture), content, pixel))
    _draw_marks(ImageDraw.Draw(picture), content, pixel)
    sheet.paste(picture)
    _draw_legend(ImageDraw.Draw(sheet), content, grid.columns + 20, grid.pixel_size_m)
    tags = PngImagePlugin.PngInfo()
    tags.add_text(OUTPUT_TAG, "map")
    sheet.save(path, "PNG", pnginfo=tags, compress_level=3)


def _with_edges(rgb: NDArray[np.uint8], content: Content, pixel: float) -> NDArray[np.uint8]:
    theme, is_near = content.themes[0], pixel < NEAR_PIXEL_M
    lines = np.split(
        np.rint((content.vertices / pixel - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32), content.offsets[1:-1]
    )
    classes = theme.classes(content.edges)
    for is_casing in (True, False) if is_near else (False,):
        for number, style in enumerate(theme.with_other):
            ink = ImageColor.getrgb(CASING if is_casing else style.colour)
            width_px = style.width_px + 2 * is_casing if is_near else (style.width_px + 1) // 3
            chosen = [lines[edge] for edge in np.flatnonzero(classes == number)]
            cv2.polylines(rgb, chosen, False, ink, max(1, width_px), cv2.LINE_AA, SUBPIXEL_BITS)
    return rgb


def _draw_marks(pen: ImageDraw.ImageDraw, content: Content, pixel: float) -> None:
    classes, font = ACCESS.classes(content.places), ImageFont.load_default(20)
    shrink = 0.5 if len(classes) > 300 else 1.3
    for row in np.argsort(classes, kind="stable").tolist():
        style, at = (
            ACCESS.with_other[classes[row]],
            (content.places.x.iat[row] / pixel, content.places.y.iat[row] / pixel),
        )
        pen.circle(at, shrink * style.width_px, style.colour, CASING, 1 + (shrink > 1))
    for step in content.repairs.head(NUMBERED_REPAIRS).itertuples():
        at = step.x / pixel + 10, step.y / pixel - 30
        pen.text(at, str(step.rank), WHITE, font, stroke_width=3, stroke_fill=CASING)


def _draw_legend(pen: ImageDraw.ImageDraw, content: Content, left: int, pixel_m: float) -> None:
    font, theme, tops = ImageFont.load_default(18), content.themes[0], iter(range(ROW_PX, 10**4, ROW_PX))

    def write(text: str, top: int, indent: int = 0) -> None:
        pen.text((left + indent, top), text, CASING, font, anchor="lm")

    def classes_of(styles: tuple[Style, ...], classes: NDArray[np.integer]) -> list[tuple[Style, NDArray[np.bool_]]]:
        return [(styles[number], classes == number) for number in np.unique(classes)[::-1]]

    write(f"Roads by {theme.column}", next(tops))
    for style, chosen in classes_of(theme.with_other, theme.classes(content.edges)):
        top = next(tops)
        for ink, width_px in ((CASING, style.width_px + 4), (style.colour, style.width_px + 2)):
            pen.line((left, top, left + 36, top), ink, width_px)
        write(f"{style.label}: {content.edges.length_m[chosen].sum() / 1000:,.2f} km", top, 50)
    if len(content.places):
        write("Places, and numbered repairs", next(tops))
    for style, chosen in classes_of(ACCESS.with_other, ACCESS.classes(content.places)):
        pen.circle((left + 18, top := next(tops)), 1.3 * style.width_px, style.colour, CASING, 2)
        write(f"{style.label}: {chosen.sum():,}", top, 50)
    longest_m = 200 * pixel_m
    bar_m = max(step * 10.0**power for step in (1, 2, 5) for power in range(8) if step * 10**power <= longest_m)
    top = next(tops) + ROW_PX // 2
    pen.line((left, top, left + bar_m / pixel_m, top), CASING, 4)
    write(f"{bar_m / 1000:,.0f} km" if bar_m >= 1000 else f"{bar_m:.0f} m", top, round(bar_m / pixel_m) + 10)
