const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { frame } = data;
const EARTH_RADIUS_M = 6378137;

// A position's latitude is metres down the frame, and its longitude metres across.
const crs = L.extend({}, L.CRS.Simple, {
  transformation: new L.Transformation(1 / data.pixel, 0, 1 / data.pixel, 0),
  distance(a, b) {
    const stretch = frame.mercator ? Math.cosh((frame.north - a.lat) / EARTH_RADIUS_M) : 1;
    return L.CRS.Simple.distance(a, b) / stretch;
  },
});
const bounds = L.latLngBounds([0, 0], [frame.height, frame.width]);
const zooms = { minZoom: -data.levels - 1, maxZoom: Math.max(2, Math.ceil(Math.log2(8 * data.pixel))) };
const map = L.map("map", { crs, ...zooms, zoomSnap: 0.25, attributionControl: false });
const isPhone = matchMedia("(max-width: 640px)").matches;
byId("panel").open = !isPhone;
map.fitBounds(bounds, { paddingBottomRight: isPhone ? [0, 44] : [290, 0] });
L.control.scale({ imperial: false }).addTo(map);

/** Text is only ever set as text, so no name can become markup. */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

const spoken = (name) => name.replaceAll("_", " ");
const counted = (number, digits = 0) => number.toLocaleString("en", { maximumFractionDigits: digits });

/** From pairs of a name and a value. */
function detailsOf(pairs) {
  const rows = pairs.map(([name, value]) => element("tr", element("th", name), element("td", value)));
  return Object.assign(element("table", ...rows), { className: "details" });
}
