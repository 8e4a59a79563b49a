const { edges, places, repairs } = data;
const LISTED = 50, NUMBERED = 20, REACH_PX = L.Browser.mobile ? 18 : 10;

function addImagery(name) {
  const Tiles = L.TileLayer.extend({
    getTileUrl: ({ x, y, z }) => data.tiles[name][`${z}/${x}/${y}`],
    _isValidTile(coords) { return this.getTileUrl(coords) !== undefined; },
  });
  const pane = map.createPane(name, map.getPane("tilePane"));
  new Tiles("", { ...zooms, pane: name, tileSize: 512, minNativeZoom: -data.levels, maxNativeZoom: 0 }).addTo(map);
  return pane;
}

function addSwipe(earlierPane, laterPane) {
  const handle = byId("handle");
  let share = isPhone ? 0.5 : (innerWidth - 290) / 2 / innerWidth;
  function update() {
    share = Math.min(1, Math.max(0, share));
    const corner = map.containerPointToLayerPoint([0, 0]), size = map.getSize(), middle = corner.x + share * size.x;
    const between = (left, right) => `rect(${corner.y}px, ${right}px, ${corner.y + size.y}px, ${left}px)`;
    earlierPane.style.clip = between(corner.x, middle);
    laterPane.style.clip = between(middle, corner.x + size.x);
    byId("swipe").style.left = `${100 * share}%`;
    handle.setAttribute("aria-valuenow", Math.round(100 * share));
  }
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) => {
    if (handle.hasPointerCapture(event.pointerId)) share = event.clientX / innerWidth;
    update();
  };
  handle.onkeydown = (event) => {
    share += { ArrowLeft: -0.05, ArrowRight: 0.05 }[event.key] ?? 0;
    update();
  };
  map.on("move zoomend resize", update);
  byId("swipe").hidden = false;
  update();
}

function legendRow(style, amount, isPlace) {
  const swatch = Object.assign(element("canvas"), { width: 32, height: 22 }), pen = swatch.getContext("2d");
  isPlace ? pen.arc(16, 11, style.width_px, 0, 2 * Math.PI) : (pen.moveTo(0, 11), pen.lineTo(32, 11));
  Object.assign(pen, { strokeStyle: data.casing, fillStyle: style.colour, lineWidth: isPlace ? 3 : style.width_px + 2 });
  pen.stroke();
  Object.assign(pen, { strokeStyle: style.colour, lineWidth: style.width_px });
  pen.setLineDash(style.is_dashed ? [7, 5] : []);
  isPlace ? pen.fill() : pen.stroke();
  return element("li", swatch, style.label, element("small", amount));
}

function showRoads() {
  const theme = data.themes[byId("theme").selectedIndex], floor = +byId("floor").value;
  roads.show(theme, floor, byId("shown").checked);
  const km = theme.styles.map(() => undefined);
  for (let edge = 0; edge < roads.count; edge++) {
    km[theme.classes[edge]] = (km[theme.classes[edge]] ?? 0) + (roads.isShown(edge) * edges.length_m[edge]) / 1000;
  }
  const rows = theme.styles.flatMap((style, at) => (km[at] === undefined ? [] : legendRow(style, `${counted(km[at], 2)} km`)));
  byId("legend").replaceChildren(...rows.reverse());
  byId("floor-shown").value = floor.toFixed(2);
  byId("filter").hidden = !(theme.confidence in edges);
}

function openDetails(table, row, at, line) {
  const rows = Object.entries(table).flatMap(([name, values]) => {
    const value = values[row];
    if (value === null || name === "x" || name === "y") return [];
    const text = typeof value === "boolean" ? (value ? "yes" : "no") : String(value);
    const isMetres = name.endsWith("_m"), isOwn = name === "name" || name === "map_id";
    const shown = isMetres ? `${counted(value, 1)} m` : isOwn ? text : spoken(text);
    return [[spoken(isMetres ? name.slice(0, -2) : name), shown]];
  });
  const popup = L.popup().setLatLng(at).setContent(detailsOf(rows));
  if (line) {
    const glow = L.polyline(line, { color: "#fff", weight: 11, opacity: 0.6, interactive: false }).addTo(map);
    popup.on("remove", () => glow.remove());
  }
  popup.openOn(map);
}

const positionOf = (table, row) => [table.y[row], table.x[row]];
const rowsOf = (table) => [...(table.x ?? []).keys()];

/** Buttons that go to some rows of a table. */
function listOf(table, rows, describe) {
  const items = rows.slice(0, LISTED).map((row) => {
    const button = element("button", describe(row));
    button.onclick = () => {
      byId("panel").open = !isPhone;
      map.setView(positionOf(table, row), Math.max(map.getZoom(), Math.log2(data.pixel)), { animate: false });
      openDetails(table, row, positionOf(table, row));
    };
    return element("li", button);
  });
  return rows.length > LISTED ? [...items, element("li", `and ${counted(rows.length - LISTED)} more`)] : items;
}

function addPlaces() {
  const { styles, classes } = data.access, rows = rowsOf(places);
  const counts = styles.map((_, at) => rows.filter((row) => +classes[row] === at).length);
  byId("access").append(...styles.flatMap((style, at) => (counts[at] ? legendRow(style, counted(counts[at]), true) : [])).reverse());
  const isolated = rows.filter((row) => places.access?.[row] === "newly_isolated");
  isolated.sort((a, b) => places.repair_rank?.[a] - places.repair_rank?.[b]);
  byId("isolated").append(...listOf(places, isolated, (row) => places.name[row]));
  byId("places").hidden = !rows.length;
}

function addRepairs() {
  const rows = rowsOf(repairs);
  const describe = (row) => {
    const people = repairs.population ? `, ${counted(repairs.population[row])} people` : "";
    const reached = `${counted(repairs.places[row])} place${repairs.places[row] === 1 ? "" : "s"}${people}`;
    return `${repairs.rank[row]}. ${counted(repairs.length_m[row])} m: ${reached}`;
  };
  byId("steps").append(...listOf(repairs, rows, describe));
  byId("repairs").hidden = !rows.length;
  for (const row of rows.slice(0, NUMBERED)) {
    const html = element("span", repairs.rank[row]);
    const icon = L.divIcon({ html, className: "step", iconSize: [20, 20], iconAnchor: [-6, 30] });
    const marker = L.marker(positionOf(repairs, row), { icon, title: `Repair ${describe(row)}` }).addTo(map);
    marker.on("click", () => openDetails(repairs, row, marker.getLatLng()));
  }
}

map.on("click", ({ latlng }) => {
  const reach = (REACH_PX * data.pixel) / 2 ** map.getZoom();
  const gap = (row) => Math.hypot(places.x[row] - latlng.lng, places.y[row] - latlng.lat);
  const [place] = rowsOf(places).filter((row) => gap(row) <= reach).sort((a, b) => gap(a) - gap(b));
  const edge = roads.edgeAt(latlng.lng, latlng.lat, reach);
  if (place !== undefined) openDetails(places, place, positionOf(places, place));
  else if (edge !== undefined) openDetails(edges, edge, latlng, roads.lineOf(edge));
});

const panes = Object.fromEntries(Object.keys(data.tiles).map((name) => [name, addImagery(name)]));
if (panes.before && panes.imagery) addSwipe(panes.before, panes.imagery);
const roads = new RoadLayer(data, zooms);
byId("theme").append(...data.themes.map((theme) => element("option", theme.column)));
for (const id of ["theme", "floor", "shown"]) byId(id).oninput = showRoads;
showRoads();
roads.addTo(map);
addPlaces();
addRepairs();
