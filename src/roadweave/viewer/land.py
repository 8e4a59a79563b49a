"""A land-use map as a page or a picture, with the zones' daily demand."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw
from rasterio.warp import reproject

from roadweave.geo.grid import apply_affine
from roadweave.land.legend import colour_of
from roadweave.land.result import LandUse
from roadweave.viewer.frame import Frame
from roadweave.viewer.page import columns_of, filled_page
from roadweave.viewer.picture import ROW_PX, SIDE_PX, Sheet
from roadweave.viewer.themes import BLUE, CASING, GREY, VERMILION

# A larger map is thinned, so that a phone can still open it.
MAX_SIDE_PX = 4096
ENDS = {"generated": BLUE, "attracted": VERMILION}
ZONE_FIELDS = ["zone_id", "use", "probability", "basis", "trips"]
CURVE_WIDTH_PX, CURVE_HEIGHT_PX = 276, 68
MAX_CURVES = 4


@dataclass(frozen=True)
class LandContent:
    """A result on its frame."""

    title: str
    result: LandUse
    frame: Frame

    @classmethod
    def of(cls, title: str, result: LandUse) -> "LandContent":
        """The frame holds the image."""
        corners = shapely.get_coordinates(result.grid.whole.box.segmentize(result.grid.rows / 4))
        return cls(title, result, Frame.around(apply_affine(result.grid.transform, corners), result.grid.crs))

    def to_html(self) -> str:
        """The whole page."""
        result, frame = self.result, self.frame
        pixel = max(result.grid.pixel_size_m, max(frame.width, frame.height) / MAX_SIDE_PX)
        (picture := self._picture(pixel)).save(buffer := io.BytesIO(), "PNG", transparency=0)
        shares, fields = result.shares(), [*ZONE_FIELDS, *(f"share_{name}" for name in result.classes.values())]
        data = {
            "picture": f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}",
            "extent": [picture.height * pixel, picture.width * pixel],
            "classes": [(name, colour_of(code), shares[code]) for code, name in result.classes.items()],
            "zones": columns_of(pd.DataFrame(result.zones.reindex(columns=fields)).astype({"zone_id": str})),
            "outlines": [[ring.round(1)[:, ::-1].tolist() for ring in rings] for rings in self._rings(pixel / 2)],
            "curves": {day: curves.round(4).tolist() for day, curves in self._curves().items()},
            "ends": ENDS,
            "method": result.provenance["method"],
            "usesFrom": result.provenance["uses_from"],
        }
        return filled_page("land", self.title, frame, pixel, data)

    def write_picture(self, path: Path) -> None:
        """With a legend, and the mean curves of each use's zones on the first kind of day."""
        pixel = max(self.frame.width, self.frame.height) / SIDE_PX
        picture = self._picture(pixel).convert("RGB")
        for ring in (ring for rings in self._rings(pixel / 2) for ring in rings):
            ImageDraw.Draw(picture).line((ring / pixel).ravel().tolist(), CASING, 1)
        (day, curves), uses = next(iter(self._curves().items())), self.result.zones.use.dropna().unique()[:MAX_CURVES]
        sheet, shares = Sheet(picture, len(self.result.classes) + 4 * len(uses) + 7), self.result.shares()
        sheet.write(f"Land use, by {self.result.provenance['method']}")
        for code, name in self.result.classes.items():
            top = sheet.write(f"{name.replace('_', ' ')}: {shares[code]:.0%}", 50)
            sheet.pen.rectangle((sheet.left, top - 10, sheet.left + 36, top + 10), colour_of(code), CASING)
        sheet.scale_bar(pixel * self.frame.ground_share)
        for end, colour in ENDS.items():
            top = sheet.write(f"{end} trips", 50)
            sheet.pen.line((sheet.left, top, sheet.left + 36, top), colour, 3)
        for use in (name for name in self.result.classes.values() if name in uses):
            _draw_curves(sheet, f"{use}: {day}, 0 to 24 h", curves[(self.result.zones.use == use).to_numpy()].mean(0))
        sheet.save(path)

    def _picture(self, pixel: float) -> Image.Image:
        own, grid = self.result.grid, self.frame.grid(pixel)
        codes = np.zeros((grid.rows, grid.columns), np.uint8)
        reproject(
            self.result.codes, codes, own.transform, src_crs=own.crs, dst_transform=grid.transform, dst_crs=grid.crs
        )
        picture = Image.fromarray(codes)
        colours = [Sheet.BACKGROUND, *map(colour_of, range(1, 256))]
        picture.putpalette([part for colour in colours for part in ImageColor.getrgb(colour)])
        return picture

    def _rings(self, tolerance: float) -> list[list[NDArray[np.float64]]]:
        zones = self.result.zones
        shapes = shapely.transform(zones.geometry.to_numpy(), lambda xy: self.frame.place(xy, zones.crs))
        shapes[~np.isfinite(shapely.bounds(shapes)).all(1)] = None
        rings = (shapely.get_rings(shapely.get_parts(shape)) for shape in shapely.simplify(shapes, tolerance))
        return [list(map(shapely.get_coordinates, own)) for own in rings]

    def _curves(self) -> dict[str, NDArray[np.float64]]:
        """For each kind of day, (zone, end, hour) as shares of the zone's trips on such a day."""
        curves, rows = {}, pd.MultiIndex.from_product([self.result.zones.zone_id, range(24)])
        for day, table in self.result.demand.groupby("day"):
            trips = table.groupby(["zone_id", "hour"])[list(ENDS)].sum().reindex(rows, fill_value=0).to_numpy(float)
            trips = trips.reshape(-1, 24, len(ENDS)).swapaxes(1, 2)
            curves[day] = trips / trips.sum((1, 2), keepdims=True).clip(1e-300)
        return curves


def _draw_curves(sheet: Sheet, title: str, curves: NDArray[np.float64]) -> None:
    bottom = sheet.write(title) + ROW_PX // 2 + CURVE_HEIGHT_PX
    sheet.pen.line((sheet.left, bottom, sheet.left + CURVE_WIDTH_PX, bottom), GREY)
    x = sheet.left + (np.arange(24) + 0.5) * CURVE_WIDTH_PX / 24
    for curve, colour in zip(curves, ENDS.values(), strict=True):
        y = bottom - curve / max(curves.max(), 1e-9) * CURVE_HEIGHT_PX
        sheet.pen.line(np.c_[x, y].ravel().tolist(), colour, 3, "curve")
    sheet.top += CURVE_HEIGHT_PX + ROW_PX // 2
