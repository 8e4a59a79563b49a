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
# With pixels coarser than this, casings would fill the picture.
NEAR_PIXEL_M = 8
SUBPIXEL_BITS = 4
NUMBERED_REPAIRS = 20


class Sheet:
    """A map, and beside it a legend that is filled a row at a time."""

    BACKGROUND = "#30343a"

    def __init__(self, picture: Image.Image, rows: int) -> None:
        self._image = Image.new("RGB", (picture.width + LEGEND_PX, max(picture.height, rows * ROW_PX)), WHITE)
        self._image.paste(picture)
        self.pen, self.left, self.top = ImageDraw.Draw(self._image), picture.width + 20, 0

    def write(self, text: str, indent: int = 0) -> int:
        """A row; returns the height of its middle."""
        self.top += ROW_PX
        self.pen.text((self.left + indent, self.top), text, CASING, ImageFont.load_default(18), anchor="lm")
        return self.top

    def scale_bar(self, pixel_m: float) -> None:
        """A row with a bar of a round length."""
        lengths_m = (step * 10.0**power for step in (1, 2, 5) for power in range(-2, 8))
        bar_m = max(length_m for length_m in lengths_m if length_m <= 200 * pixel_m)
        self.top += ROW_PX // 2
        top = self.write(f"{bar_m / 1000:,.0f} km" if bar_m >= 1000 else f"{bar_m:g} m", round(bar_m / pixel_m) + 10)
        self.pen.line((self.left, top, self.left + bar_m / pixel_m, top), CASING, 4)

    def save(self, path: Path) -> None:
        """As a PNG that is marked as ours."""
        tags = PngImagePlugin.PngInfo()
        tags.add_text(OUTPUT_TAG, "map")
        self._image.save(path, "PNG", pnginfo=tags, compress_level=3)


def write_picture(content: Content, backdrop: "Backdrop | None", path: Path) -> None:
    """The first theme over the imagery, and beside it a legend and a scale bar."""
    pixel = max(content.frame.width, content.frame.height) / SIDE_PX
    grid = content.frame.grid(pixel)
    picture = Image.new("RGB", (grid.columns, grid.rows), Sheet.BACKGROUND)
    if backdrop:
        imagery = picture_of(backdrop.scene(pixel), grid.whole)
        picture.paste(imagery, mask=imagery)
    picture = Image.fromarray(_with_edges(np.array(picture), content, pixel))
    _draw_marks(ImageDraw.Draw(picture), content, pixel)
    sheet = Sheet(picture, 18)
    _draw_legend(sheet, content)
    sheet.scale_bar(grid.pixel_size_m)
    sheet.save(path)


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


def _draw_legend(sheet: Sheet, content: Content) -> None:
    theme, pen, left = content.themes[0], sheet.pen, sheet.left

    def classes_of(styles: tuple[Style, ...], classes: NDArray[np.integer]) -> list[tuple[Style, NDArray[np.bool_]]]:
        return [(styles[number], classes == number) for number in np.unique(classes)[::-1]]

    sheet.write(f"Roads by {theme.column}")
    for style, chosen in classes_of(theme.with_other, theme.classes(content.edges)):
        top = sheet.write(f"{style.label}: {content.edges.length_m[chosen].sum() / 1000:,.2f} km", 50)
        for ink, width_px in ((CASING, style.width_px + 4), (style.colour, style.width_px + 2)):
            pen.line((left, top, left + 36, top), ink, width_px)
    if len(content.places):
        sheet.write("Places, and numbered repairs")
    for style, chosen in classes_of(ACCESS.with_other, ACCESS.classes(content.places)):
        top = sheet.write(f"{style.label}: {chosen.sum():,}", 50)
        pen.circle((left + 18, top), 1.3 * style.width_px, style.colour, CASING, 2)
