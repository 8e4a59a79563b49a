const { zones, outlines, curves } = data;
const CURVE = { width: 240, height: 80, below: 16 };
const percent = (share) => `${counted(100 * share, share < 0.1 ? 1 : 0)}%`;

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function chartOf(day, ends) {
  const { width, height, below } = CURVE, most = Math.max(...ends.flat());
  if (!most) return element("p", `No ${day} trips.`);
  const lines = Object.entries(data.ends).map(([end, stroke], at) => {
    const points = ends[at].map((share, hour) => `${((hour + 0.5) * width) / 24},${height - (share / most) * (height - 2)}`);
    const dashes = at ? "6 3" : "none";
    return drawn("polyline", { points: points.join(" "), stroke, "stroke-width": 2, "stroke-dasharray": dashes, fill: "none", class: end });
  });
  const hours = [6, 12, 18].flatMap((hour) => {
    const x = (hour * width) / 24;
    return [drawn("path", { d: `M${x} 0V${height}`, stroke: "#ddd" }), drawn("text", { x, y: height + below - 3 }, `${hour}:00`)];
  });
  const chart = drawn("svg", { viewBox: `0 0 ${width} ${height + below}`, role: "img", "aria-label": `Trips by hour, ${day}` },
    ...hours, drawn("path", { d: `M0 ${height}H${width}`, stroke: "#888" }), ...lines);
  return element("figure", element("figcaption", `${day}, peak ${percent(most)} of its trips`), chart);
}

function choose(zone) {
  byId("zone").selectedIndex = zone + 1;
  highlight.setLatLngs(outlines[zone] ?? []);
  if (zone < 0) return byId("chosen").replaceChildren();
  const rows = Object.entries(zones).flatMap(([name, values]) => {
    const value = values[zone], isShare = name.startsWith("share_");
    if (value === null || name === "zone_id" || (isShare && !value)) return [];
    const text = isShare || name === "probability" ? percent(value) : name === "trips" ? counted(value) : value;
    return [[spoken(isShare ? `${name.slice(6)} ground` : name), text]];
  });
  const key = Object.entries(data.ends).map(([end, colour], at) => {
    const word = element("span", `${at ? "- -" : "\u2014"} ${end} `);
    word.style.color = colour;
    return word;
  });
  const charts = Object.entries(curves).map(([day, all]) => chartOf(day, all[zone]));
  byId("chosen").replaceChildren(element("p", ...key), ...charts, detailsOf(rows));
  byId("panel").open = true;
}

L.imageOverlay(data.picture, [[0, 0], data.extent], { className: "classes", pane: "tilePane" }).addTo(map);
const renderer = L.canvas(), shapes = L.layerGroup().addTo(map);
outlines.forEach((rings, zone) => {
  if (rings.length) L.polygon(rings, { renderer, color: "#1e1e1e", weight: 1, fillOpacity: 0 }).on("click", () => choose(zone)).addTo(shapes);
});
const highlight = L.polygon([], { renderer, color: "#fff", weight: 4, fill: false, interactive: false }).addTo(map);
byId("shown").oninput = () => (byId("shown").checked ? shapes.addTo(map) : shapes.remove());
byId("legend").append(...data.classes.map(([name, colour, share]) => {
  const swatch = Object.assign(element("span"), { className: "swatch" });
  swatch.style.background = colour;
  return element("li", swatch, spoken(name), element("small", percent(share)));
}));
byId("method").append(`By ${data.method}. Uses are from ${data.usesFrom}.`);
for (const id of ["click one on the map", ...zones.zone_id]) byId("zone").append(element("option", id));
byId("zone").oninput = () => {
  choose(byId("zone").selectedIndex - 1);
  if (!highlight.isEmpty()) map.panInside(highlight.getBounds().getCenter(), { paddingBottomRight: isPhone ? [0, innerHeight / 2] : [290, 0] });
};
