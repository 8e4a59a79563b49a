"""Which of a file's bands are red, green and blue, and which of its pixels are no picture at all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReaderBase

from roadweave.errors import InputError

COLOURS = ("red", "green", "blue")
WHITES = (1, 255, 1023, 2047, 4095, 65535)
PATCH_PX = 64
# JPEG leaves a flat collar this far from black or white.
BYTE_COLLAR_TOLERANCE = 4


@dataclass(frozen=True)
class Bands:
    """How to read a file: one band or three, and what marks its empty pixels."""

    indexes: tuple[int, ...]
    reason: str
    dtype: str
    palette: NDArray[np.uint8] | None = None
    masked: bool = False
    alpha: int | None = None
    nodata: float | None = None
    # The ranges of values that an untagged collar has.
    collars: tuple[tuple[float, float], ...] = ()
    nodata_is_zero: bool = False

    def describe(self) -> str:
        """The choice, for the user."""
        if len(self.indexes) == 1:
            return f"band {self.indexes[0]} as {'grey' if self.palette is None else 'a palette'}"
        return f"bands {','.join(map(str, self.indexes))} as red, green, blue ({self.reason})"


def choose_bands(dataset: DatasetReaderBase, name: str, asked: Sequence[int] | None) -> Bands:
    """Settle the bands from the option, their tags or their number, and look at the file's edges for a collar."""
    indexes, reason = _colour_indexes(dataset, name, asked)
    palette = None
    if len(indexes) == 1 and dataset.colorinterp[indexes[0] - 1] == ColorInterp.palette:
        colours = dataset.colormap(indexes[0])
        palette = np.array([colours[index] for index in range(len(colours))], np.uint8)
    patches = _nine_patches(dataset.read, dataset.shape, indexes)
    if palette is not None:
        patches = palette[:, :3].take(patches[..., 0], axis=0, mode="clip")
    alpha = true_alpha(dataset, indexes)
    nodata = dataset.nodatavals[indexes[0] - 1]
    collars = _collars(patches, _nine_patches(dataset.read_masks, dataset.shape, indexes[:1]))
    return Bands(indexes, reason, patches.dtype.name, palette, has_mask(dataset), alpha, nodata, collars)


def has_mask(dataset: DatasetReaderBase) -> bool:
    """Whether the file has a mask band of its own, rather than one derived from alpha or nodata."""
    return list(dataset.mask_flag_enums[0]) == [MaskFlags.per_dataset]


def true_alpha(dataset: DatasetReaderBase, colour_indexes: Sequence[int]) -> int | None:
    """The alpha band, unless it holds a picture: GDAL tags the near-infrared of a 4-band byte file as alpha."""
    for index, role in zip(dataset.indexes, dataset.colorinterp, strict=True):
        if role == ColorInterp.alpha and index not in colour_indexes:
            values = _nine_patches(dataset.read, dataset.shape, [index])
            shown = values[values > 0]
            if not shown.size or (shown.max() >= 255 and np.quantile(shown, 0.2) >= 0.98 * shown.max()):
                return int(index)
    return None


def _colour_indexes(dataset: DatasetReaderBase, name: str, asked: Sequence[int] | None) -> tuple[tuple[int, ...], str]:
    count = dataset.count
    if asked is not None:
        if len(asked) not in (1, 3) or not all(1 <= index <= count for index in asked):
            raise InputError(f"{name} has {count} band(s); give --bands one or three numbers from 1 to {count}.")
        return tuple(asked), "from --bands"
    # Descriptions come first: GDAL calls any three byte bands red, green and blue.
    described = [(text or "").strip().lower() for text in dataset.descriptions]
    for labels in (described, [role.name for role in dataset.colorinterp]):
        if set(COLOURS) <= set(labels):
            return tuple(labels.index(colour) + 1 for colour in COLOURS), "from their tags"
    if count <= 2:
        return (1,), "the only picture"
    if count == 3 or (count == 4 and (dataset.dtypes[0] == "uint8" or dataset.colorinterp[3] == ColorInterp.alpha)):
        return (1, 2, 3), "assumed; --bands changes it"
    if count in (4, 8):
        return (3, 2, 1) if count == 4 else (5, 3, 2), "the usual satellite order; --bands changes it"
    raise InputError(f"{name} has {count} bands and no colour tags; name red, green and blue, as in --bands 3,2,1.")


def _nine_patches(read: Callable[..., NDArray[Any]], shape: tuple[int, int], indexes: Sequence[int]) -> NDArray[Any]:
    """The corners, the middles of the sides and the centre, as (3, 3, rows, columns, bands).

    Reading the last corner also finds a truncated file before the long work starts.
    """
    rows, columns = min(PATCH_PX, shape[0]), min(PATCH_PX, shape[1])
    tops = np.linspace(0, shape[0] - rows, 3, dtype=int).tolist()
    lefts = np.linspace(0, shape[1] - columns, 3, dtype=int).tolist()
    patches = [
        read(list(indexes), window=((top, top + rows), (left, left + columns))) for top, left in product(tops, lefts)
    ]
    return np.moveaxis(np.array(patches), 1, -1).reshape(3, 3, rows, columns, -1)


def _edges(patches: NDArray[Any]) -> list[NDArray[Any]]:
    return [*patches[0, :, 0], *patches[2, :, -1], *patches[:, 0, :, 0], *patches[:, 2, :, -1]]


def _collars(patches: NDArray[Any], masks: NDArray[np.uint8]) -> tuple[tuple[float, float], ...]:
    """Black, white or a negative fill value, where a stretch of the file's very edge has nothing else and no tag."""
    edges = [edge for edge, mask in zip(_edges(patches), _edges(masks), strict=True) if mask.all()]
    tolerance = BYTE_COLLAR_TOLERANCE if patches.dtype == np.uint8 else 0
    fills = (0, 255) if tolerance else (0, *WHITES, min(0.0, float(patches.min())))
    ranges = sorted({(float(fill - tolerance), float(fill + tolerance)) for fill in fills})
    return tuple((low, high) for low, high in ranges if any(low <= edge.min() and edge.max() <= high for edge in edges))
