"""The command that trains a model."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import roadweave
from roadweave.cli.options import Bands, Columns, Crs, Gps, GpsCrs, Output, Overwrite, app, parse_columns, parse_numbers


@app.command(sort_key=9)
def train(
    data: list[Path],
    /,
    *,
    output: Output,
    roads: Path | None = None,
    gps: Gps = None,
    columns: Columns = None,
    gps_crs: GpsCrs = None,
    gps_roads: Path | None = None,
    simulate_traces: bool = False,
    trace_maps: Literal["relative", "tr2rm", "tr2rm-driving", "tr2rm-walking"] | None = None,
    sources: Literal["both", "traces"] | None = None,
    arch: str | None = None,
    preset: Literal["default", "tr2rm", "tr2rm-walking", "unet"] = "default",
    start_from: Annotated[str | None, Parameter(name="--from")] = None,
    minutes: float = 10,
    pixel_size: float | None = None,
    bands: Bands = None,
    crs: Crs = None,
    layouts: Path | None = None,
    surfaces: list[Path] | None = None,
    hold_out: list[str] | None = None,
    shares: str | None = None,
    rate: float | None = None,
    terms: str | None = None,
    seed: int = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train or fine-tune a model. Run the same command again to resume it.

    Args:
        data: Folders that each hold images/ and masks/, matched by name. With --roads: images.
        output: The model folder.
        roads: Road lines in any vector or OSM file, to learn from in place of masks.
        gps: A file or folder of GPS traces over the images. Repeat it for more.
        columns: The traces' columns, as in `extract`.
        gps_crs: The traces' CRS, as in `extract`.
        gps_roads: The map that --gps drove on, to learn from the traces without imagery.
        simulate_traces: Learn from traces simulated on the labelled roads and on --layouts.
        trace_maps: How traces are drawn: ours (relative) or TR2RM's, also with its speed limits.
        sources: With traces, learn only to fuse them with imagery, or only to map from them alone.
        arch: plain (the default), mobilenet-v3, mobilenet-v4, unet, segnet, segnet-vgg16, fcn, fcn-vgg16, densenet,
            deeplabv3plus, linknet, d-linknet, nl-linknet or ad-linknet.
        preset: A paper's loss, optimiser and augmentation, and TR2RM's trace maps.
        start_from: A model folder to fine-tune, or `default`.
        minutes: How long to train.
        pixel_size: Metres a pixel, for images with no georeference.
        bands: The red, green and blue bands, such as 3,2,1, or one grey band.
        crs: The CRS of images that have coordinates but no CRS.
        layouts: A folder of road masks that adds simulated landscapes to the crops, and lends them its roads.
        surfaces: A folder of DATA whose masks cover the roads' true surfaces, to learn widths from. Repeat it for more.
        hold_out: Images to validate on, by name, with * for any text. Repeat it for more.
        shares: Each folder's share of the crops, such as 3,1.
        rate: The peak learning rate.
        terms: The data's makers and licence, to record in the model.
        seed: Seeds the initial weights and the crops.
        overwrite: Write into a folder that holds more than a roadweave model.
    """
    model = roadweave.train(
        data,
        output,
        roads=roads,
        gps=gps,
        columns=parse_columns(columns),
        gps_crs=gps_crs,
        gps_roads=gps_roads,
        simulate_traces=simulate_traces,
        trace_maps=trace_maps,
        sources=sources,
        arch=arch,
        preset=preset,
        start_from=start_from,
        minutes=minutes,
        pixel_size_m=pixel_size,
        bands=parse_numbers("--bands", bands, int),
        crs=crs,
        layouts=layouts,
        surfaces=surfaces or (),
        hold_out=hold_out or (),
        rate=rate,
        shares=parse_numbers("--shares", shares, float),
        terms=terms,
        seed=seed,
        overwrite=overwrite,
    )
    print(f"{output}: {model.summary()}")
