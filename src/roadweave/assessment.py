"""`damage`: which roads a disaster cut, who is cut off, and what to repair first."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from pyproj import CRS

from roadweave import __version__
from roadweave.disaster.hazard import HazardSource, read_hazard, sparing_bridges
from roadweave.disaster.result import Damage, check_targets
from roadweave.disaster.stretches import Stretches, Survey, with_status
from roadweave.errors import InputError, require_between
from roadweave.geo.area import AreaSource
from roadweave.imagery.files import RasterSource
from roadweave.inference.model import Model
from roadweave.maps.reading import MapSource, name_of, paths_in, read_map
from roadweave.network.road_network import RoadNetwork
from roadweave.network.ruler import Ruler
from roadweave.outputs import StrPath
from roadweave.work import limited_to

if TYPE_CHECKING:
    from roadweave.disaster.access import Demand
    from roadweave.disaster.places import PlaceSource


def damage(
    before: "RasterSource | None" = None,
    after: "RasterSource | None" = None,
    output: StrPath | None = None,
    *,
    roads: "MapSource | None" = None,
    hazard: "HazardSource | None" = None,
    threshold: float = 0.3,
    places: "PlaceSource | None" = None,
    hubs: "PlaceSource | None" = None,
    population: str | None = None,
    places_crs: str | None = None,
    reach_m: float = 500,
    model: StrPath | Model = "default",
    area: "AreaSource | None" = None,
    pixel_size_m: float | None = None,
    bands: Sequence[int] | None = None,
    after_bands: Sequence[int] | None = None,
    crs: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> Damage:
    """Call each stretch of road open, cut or unknown, from imagery before and after or from a mapped hazard.

    Args:
        before: Imagery from before the event, in any form that `extract` takes.
        after: Imagery from after it. Its CRS, pixel size, extent and colours may differ.
        output: Where to write the result, as `.gpkg`; the summary goes beside it as `NAME-summary.csv`.
        roads: A map to judge; by default, the roads are found in `before`.
        hazard: In place of imagery: a flood's or landslide's outline, or a raster of depths. It needs `roads`.
        threshold: The value of a hazard raster from which a road is cut, in that raster's unit.
        places: Points, polygons or a table of coordinates, whose access is measured.
        hubs: Where the places need to reach, in the same forms; by default, the roads that leave the scene.
        population: The column of `places` by which to rank the repairs; by default, each place counts as one.
        places_crs: The CRS of places and hubs that state none; by default, tables are in WGS 84.
        reach_m: A place or hub further than this from every road is far from the roads.
        model: The road model: a folder that `train` wrote, or "default".
        area: Polygons that limit the imagery to look at.
        pixel_size_m: The ground size of a pixel, where the georeference is missing or wrong.
        bands: The numbers of the red, green and blue bands, from 1, or of one grey band.
        after_bands: The same for `after`, where they differ.
        crs: The CRS of rasters that have coordinates but no CRS.
        workers: The number of threads; by default, every usable core.
        overwrite: Replace outputs that hold more than roadweave's own work.

    Returns:
        The roads with their status, in the CRS of `roads` or else of `before`, and each place's access.
    """
    require_between("--workers", workers, 1, 1024)
    require_between("--threshold", threshold, 1e-6, 1e6)
    require_between("--reach", reach_m, 0, 100_000)
    if hazard is None and (before is None or after is None):
        raise InputError("There is nothing to compare; name the imagery from BEFORE and AFTER, or give --hazard.")
    if hazard is not None and any(one is not None for one in (before, after, area, pixel_size_m, bands, after_bands)):
        raise InputError("--hazard takes the place of imagery and its options; give one or the other.")
    if hazard is not None and roads is None:
        raise InputError(
            "--hazard needs roads to judge; name a map with --roads, or make one with `roadweave extract`."
        )
    if places is None and (hubs is not None or population or places_crs):
        raise InputError("--hubs, --population and --places-crs are for places; name those with --places.")
    with limited_to(workers):
        network, map_name = None if roads is None else read_map(roads), name_of(roads, "The road map")
        if network is not None and network.edges.empty:
            raise InputError(f"{map_name} holds no road; give a map of the area.")
        if hazard is not None and network is not None:
            survey = _hazard_survey(hazard, threshold, crs, network, map_name)
        else:
            from roadweave.disaster.imagery import Reading, plan_survey  # a hazard does not wait for onnxruntime

            survey = plan_survey(
                before, after, Reading(area, pixel_size_m, bands, after_bands, crs), model, network, map_name
            )
        demand = None if places is None else _demand(places, hubs, population, places_crs, reach_m, survey.crs)
        tables = [table for table in (demand.places, demand.hubs) if table] if demand else []
        if output is not None:
            inputs = [*survey.paths, *paths_in(roads), *(table.path for table in tables if table.path)]
            check_targets(Path(output), survey.crs is not None, demand is not None, overwrite, inputs)
        options = {"threshold": threshold, "population": population, "places_crs": places_crs, "reach_m": reach_m}
        provenance = survey.provenance | {
            "command": "damage",
            "release": __version__,
            "roads": None if roads is None else map_name,
            "places": [table.name for table in tables],
            "options": options | {"crs": crs} | survey.provenance.get("options", {}),
        }
        result = _with_access(replace(with_status(*survey.run()), provenance=provenance), demand)
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


def _hazard_survey(source: HazardSource, threshold: float, crs: str | None, network: RoadNetwork, name: str) -> Survey:
    hazard = read_hazard(source, threshold, crs)

    def run() -> tuple[Ruler, Stretches]:
        ruler = Ruler.of(network)
        return ruler, sparing_bridges(hazard.assess(ruler, name), network, name)

    return Survey(network.crs, hazard.paths, {"inputs": hazard.names}, run)


def _demand(
    places: "PlaceSource",
    hubs: "PlaceSource | None",
    population: str | None,
    crs: str | None,
    reach_m: float,
    map_crs: CRS | None,
) -> "Demand":
    from roadweave.disaster.access import Demand  # status alone does not wait for these imports
    from roadweave.disaster.places import read_places

    table = read_places(places, "places", crs, map_crs)
    people = None if population is None else table.population(population)
    return Demand(table, None if hubs is None else read_places(hubs, "hubs", crs, map_crs), people, reach_m)


def _with_access(network: RoadNetwork, demand: "Demand | None") -> Damage:
    if demand is None:
        return Damage(network)
    from roadweave.disaster.access import assess_access

    if network.edges.empty:
        raise InputError("No road was found to measure the places' access by; give a map with --roads.")
    tables, step = assess_access(network, demand)
    edges = network.edges.assign(repair_rank=pd.Series(step, dtype="Int64").where(step > 0))
    return Damage(replace(network, edges=edges), **tables)
