"""`view`: a result as an offline page or a still picture."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import shapely

from roadweave.disaster.result import Damage
from roadweave.errors import InputError, OutputError
from roadweave.formats.by_suffix import is_network
from roadweave.formats.geopackage import read_tables
from roadweave.formats.sealed import MARKUP
from roadweave.imagery.files import RasterSource, is_our_raster
from roadweave.land.result import LandUse
from roadweave.land.storage import is_land_use
from roadweave.maps.reading import ResultSource, name_of, paths_in, read_result
from roadweave.network.road_network import RoadNetwork
from roadweave.outputs import StrPath, check_target, staged
from roadweave.viewer.backdrop import Backdrop, files_beside
from roadweave.viewer.content import Content
from roadweave.viewer.frame import MARGIN_M, Frame
from roadweave.viewer.land import LandContent
from roadweave.viewer.page import in_frame, page_of
from roadweave.viewer.picture import write_picture

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """A map, which shows itself in a notebook."""

    content: Content | LandContent
    backdrops: Mapping[str, Backdrop]

    @property
    def imagery_names(self) -> list[str]:
        """The files whose pixels it holds."""
        return [layer.file.name for backdrop in self.backdrops.values() for layer in backdrop.layers]

    def to_html(self) -> str:
        """The whole page."""
        return page_of(self.content, self.backdrops) if isinstance(self.content, Content) else self.content.to_html()

    def write(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write by suffix: `.html` or `.png`."""
        path = Path(path)
        inputs = [part for one in self.backdrops.values() for layer in one.layers for part in layer.file.parts]
        check_view_target(path, overwrite, inputs)
        with staged(path) as draft:
            if path.suffix.lower() != ".png":
                MARKUP.write([self.to_html()], draft)
            elif isinstance(self.content, Content):
                write_picture(self.content, self.backdrops.get("imagery"), draft)
            else:
                self.content.write_picture(draft)

    def _repr_html_(self) -> str:
        return in_frame(self.to_html())

    def __repr__(self) -> str:
        return f"<View: {self.content.title}>"


def view(
    result: "ResultSource | LandUse",
    output: StrPath | None = None,
    *,
    imagery: "RasterSource | None" = None,
    before: "RasterSource | None" = None,
    no_imagery: bool = False,
    overwrite: bool = False,
) -> View:
    """Draw a result as one page that works offline, or as a picture.

    Of the user's places it holds only the name and the results. Any imagery is embedded, so the page shows it to
    whoever is given the file.

    Args:
        result: A result of any command, or another map.
        output: Where to write it: `.html` or `.png`.
        imagery: What to show underneath; by default, the result's own files if they lie beside its file.
        before: Earlier imagery to swipe against; by default, that of a `damage` result.
        no_imagery: Embed no imagery.
        overwrite: Replace an output that roadweave did not write, or that was edited.
    """
    if no_imagery and (imagery is not None or before is not None):
        raise InputError("--no-imagery goes against --imagery and --before; give one or the other.")
    paths = [] if isinstance(result, LandUse) else paths_in(result)
    if output is not None:
        check_view_target(Path(output), overwrite, paths)
    if isinstance(result, LandUse) or (paths and is_land_use(paths[0])):
        if imagery is not None or before is not None:
            raise InputError("A land-use map covers its image, so it is shown alone; leave out --imagery and --before.")
        land = (paths[0].name, LandUse.read(paths[0])) if paths else ("roadweave", result)
        drawn = View(LandContent.of(*cast(tuple[str, LandUse], land)), {})
    else:
        drawn = _view_roads(result, imagery, before, no_imagery=no_imagery)
    if output is not None:
        drawn.write(output, overwrite=overwrite)
    return drawn


def _view_roads(
    result: ResultSource, imagery: "RasterSource | None", before: "RasterSource | None", *, no_imagery: bool
) -> View:
    network, paths = read_result(result), paths_in(result)
    tables: Mapping[str, Any] = vars(result) if isinstance(result, Damage) else {}
    if paths and "status" in network.edges and paths[0].suffix.lower() == ".gpkg" and is_network(paths[0]):
        tables = read_tables(paths[0])
    content = Content.of(name_of(result, "roadweave"), network, tables.get("places"), tables.get("repairs"))
    shown, backdrops = _ground_of(network, content.frame), {}
    for role, source in () if no_imagery else (("before", before), ("imagery", imagery)):
        names, options = _recorded(network.provenance, role)
        if source is not None:
            backdrops[role] = Backdrop.open(source, options if names else {}, content.frame, shown)
        elif paths and (files := files_beside(names, paths[0].parent)):
            try:
                backdrops[role] = Backdrop.open(files, options, content.frame, shown)
            except InputError:
                log.info("The %s beside the result is not its imagery; name that with --imagery.", files[0].name)
    if "imagery" not in backdrops and before is not None:
        raise InputError("--before needs later imagery to swipe against; name that with --imagery.")
    # On its own, the earlier imagery would pass for the later.
    return View(content, backdrops if "imagery" in backdrops else {})


def check_view_target(path: Path, overwrite: bool, inputs: list[Path]) -> None:
    """Refuse a place or format that a map cannot or must not be written to."""
    if path.suffix.lower() not in (".html", ".htm", ".png"):
        raise OutputError(f"{path} has no known suffix; end its name in .html or .png.")
    is_ours = is_our_raster if path.suffix.lower() == ".png" else MARKUP.is_intact
    check_target(path, is_ours=is_ours, overwrite=overwrite, inputs=inputs)


def _recorded(provenance: Mapping[str, Any], role: str) -> tuple[list[str], dict[str, Any]]:
    """The names of a result's imagery, and the options that it was read with."""
    if provenance.get("command") == "compare":
        return _recorded(provenance["roads"], role)
    options = provenance.get("options", {})
    if provenance.get("command") == "extract" and role == "imagery":
        return provenance["inputs"], options
    if role == "before":
        return provenance.get("before", []), options
    return provenance.get("after", []), options | {"bands": options.get("after_bands") or options.get("bands")}


def _ground_of(network: RoadNetwork, frame: Frame) -> shapely.Geometry:
    """What was observed, in the frame. Traces observe only strips, so their parts' outlines are filled."""
    if network.coverage.empty:
        return shapely.box(0, 0, frame.width, frame.height)
    parts = shapely.transform(shapely.get_parts(network.coverage.to_numpy()), lambda xy: frame.place(xy, network.crs))
    is_strips = "gps" in network.provenance and not network.provenance.get("inputs")
    return shapely.union_all(
        shapely.buffer(shapely.envelope(parts) if is_strips else parts, MARGIN_M, join_style="mitre")
    )
