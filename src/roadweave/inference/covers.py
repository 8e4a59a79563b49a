"""What the change model takes, and what it tells apart."""

from enum import IntEnum

BANDS = ("red", "green", "blue", "valid")
CHANGE_CHANNELS = tuple(f"{date}_{band}" for date in ("after", "before") for band in BANDS)
# Its output has one value for each square of this side.
COVER_STRIDE_PX = 4


class Cover(IntEnum):
    """What lies on the ground afterwards. Water that was there before is `nothing` new."""

    nothing = 0
    water = 1
    debris = 2
    cloud = 3
    shadow = 4
    canopy = 5
