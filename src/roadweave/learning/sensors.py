"""What comes between the ground and a training crop: cover, weather, another camera and its processing."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from roadweave.simulation.chance import between, shade_of
from roadweave.simulation.texture import Pixels, blend, rough_noise, smooth_noise, tinted

# Dark and light woods, shadow, cloud.
COVERS = [(40, 65, 40), (75, 100, 55), (25, 28, 38), (225, 225, 228)]
# Nothing can be seen through cover more opaque than this.
OPAQUE = 0.9


@dataclass(frozen=True)
class Sensors:
    """The share of crops that get each change."""

    seam: float = 0.05
    haze: float = 0.08
    coarse: float = 0.17
    blurred: float = 0.15
    sharpened: float = 0.2
    noisy: float = 0.15
    grey: float = 0.1
    shuffled_bands: float = 0.1
    jpeg: float = 0.15

    def see(self, rgb: Pixels, rng: np.random.Generator) -> NDArray[np.uint8]:
        """A square picture as another sensor might give it."""
        size_px = len(rgb)
        picture: cv2.typing.MatLike = _with_seam(rgb, rng) if rng.random() < self.seam else rgb
        if rng.random() < self.haze:
            veil = np.clip(rng.uniform(0.15, 0.5) + 0.12 * smooth_noise(size_px, between(40, 200, rng), rng), 0, 0.7)
            picture = blend(np.asarray(picture), tinted(np.ones_like(veil), (200, 208, 222)), veil)
        if rng.random() < self.coarse:
            coarse = cv2.resize(picture, (int(size_px / rng.uniform(1.3, 2.6)),) * 2, interpolation=cv2.INTER_AREA)
            picture = cv2.resize(coarse, (size_px,) * 2, interpolation=rng.choice([cv2.INTER_CUBIC, cv2.INTER_LINEAR]))
        elif rng.random() < self.blurred:
            picture = cv2.GaussianBlur(picture, (5, 5), rng.uniform(0.4, 1), sigmaY=rng.uniform(0.4, 1))
        elif rng.random() < self.sharpened:
            amount = rng.uniform(0.3, 1.5)
            picture = cv2.addWeighted(picture, 1 + amount, cv2.GaussianBlur(picture, (3, 3), 0), -amount, 0)
        if rng.random() < self.noisy:
            picture = picture + tinted(smooth_noise(size_px, between(1.2, 3, rng), rng), [between(2, 9, rng)] * 3)
        seen = self._recoloured(picture, rng)
        if rng.random() < self.jpeg:
            coded = cv2.imencode(".jpg", seen, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 85))))[1]
            seen = np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR), np.uint8)
        return seen

    def _recoloured(self, picture: cv2.typing.MatLike, rng: np.random.Generator) -> NDArray[np.uint8]:
        saturation = 0 if rng.random() < self.grey else rng.uniform(0.5, 1.6)
        # A panchromatic band may reach into the near-infrared, where leaves are bright.
        grey = np.full(3, 1 / 3) + (0 if saturation else rng.uniform(0, 0.8) * np.array([-0.2, 1, -0.8]))
        mix = saturation * np.eye(3) + (1 - saturation) * grey
        if rng.random() < self.shuffled_bands:
            mix = mix[rng.permutation(3)]
        gain = rng.uniform(0.65, 1.25) * (rng.uniform(0.92, 1.08, 3) if saturation else np.ones(3))
        offset = 110 * (1 - gain.mean()) + rng.uniform(-25, 25)
        picture = cv2.convertScaleAbs(np.maximum(cv2.transform(picture, np.c_[gain[:, None] * mix, [offset] * 3]), 0))
        gamma = (255 * np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.24))).round().astype(np.uint8)
        return np.asarray(cv2.LUT(picture, gamma), np.uint8)


def _beyond_a_line(size_px: int, rng: np.random.Generator) -> Pixels:
    angle, steps = rng.uniform(0, 2 * np.pi), np.arange(size_px) - rng.uniform(0, size_px)
    return np.clip(np.add.outer(steps * np.sin(angle), steps * np.cos(angle)), 0, 1).astype(np.float32)


def _with_seam(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Beyond a straight line lies another day's picture."""
    other = np.roll(rgb, rng.integers(-1, 2, 2), (0, 1)) * (between(0.55, 1.4, rng) * rng.normal(1, 0.06, 3))
    return blend(rgb, other.astype(np.float32), _beyond_a_line(len(rgb), rng))


def paint_cloud(rgb: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Cloud with its shadow; returns the picture and the cloud's opacity."""
    shape = smooth_noise(len(rgb), between(30, 130, rng), rng) + 0.4 * rough_noise(len(rgb), rng)
    opacity = np.clip(between(0.7, 3, rng) * (shape - rng.uniform(0, 1)), 0, 1).astype(np.float32)
    shadow = 1 - np.float32(rng.uniform(0.4, 0.75)) * opacity[::-1, ::-1]
    return blend(
        rgb * shadow[..., None], tinted(1 + 0.04 * shape.astype(np.float32), [rng.uniform(210, 250)] * 3), opacity
    ), opacity


def paint_collar(rgb: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Black or white beyond a straight edge, as in a file that does not mask its collar."""
    opacity = _beyond_a_line(len(rgb), rng)
    return blend(rgb, np.full_like(rgb, rng.choice([0, 255])), opacity), opacity


def paint_cover(rgb: Pixels, road: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Hide whole streets under woods, shadow or cloud; returns the picture and the cover's opacity."""
    size_px = len(rgb)
    shape = smooth_noise(size_px, rng.uniform(40, 130), rng) + 0.15 * smooth_noise(size_px, 8, rng)
    opacity = np.clip(rng.uniform(4, 15) * (shape - rng.uniform(0, 0.9)), 0, 1).astype(np.float32)
    if rng.random() < 0.4:
        shift = tuple(rng.choice([-1, 1], 2) * rng.integers(20, 100, 2))
        roads = cv2.dilate(np.roll(road, shift, (0, 1)), np.ones((9, 9)))
        cover = blend(np.roll(rgb, shift, (0, 1)), np.roll(rgb, (17, 23), (0, 1))[::-1].copy(), np.asarray(roads))
    else:
        cover = tinted(1 + rng.uniform(0, 0.3) * smooth_noise(size_px, rng.uniform(2, 9), rng), shade_of(COVERS, rng))
    return blend(rgb, cover, opacity), opacity


def paint_canopy(rgb: Pixels, road: Pixels, rng: np.random.Generator) -> Pixels:
    """Hide short stretches of road under nearby ground, so that the network learns to see through gaps."""
    shift = tuple(rng.choice([-1, 1], 2) * rng.integers(20, 60, 2))
    blotches = np.clip(3 * (smooth_noise(len(rgb), rng.uniform(7, 18), rng) - rng.uniform(0.4, 1.1)), 0, 1)
    return blend(rgb, np.roll(rgb, shift, (0, 1)), blotches * (1 - np.roll(road, shift, (0, 1))))
