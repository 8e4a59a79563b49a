"use strict";

/** Edges and places, drawn on canvas tiles. A tile is drawn once, so panning costs the same however many there are. */
const RoadLayer = L.GridLayer.extend({
  options: { tileSize: 512, updateWhenZooming: false, pane: "overlayPane" },

  initialize(data, options) {
    L.setOptions(this, options);
    const unpack = (text) => new Int32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
    this.data = data;
    this.xy = Float64Array.from(unpack(data.vertices), (units) => units / data.unitsPerMetre);
    this.offsets = unpack(data.offsets);
    this.count = this.offsets.length - 1;
    this.boxes = new Float64Array(4 * this.count);
    for (let edge = 0; edge < this.count; edge++) {
      const box = [Infinity, Infinity, -Infinity, -Infinity];
      for (let at = 2 * this.offsets[edge]; at < 2 * this.offsets[edge + 1]; at++) {
        box[at % 2] = Math.min(box[at % 2], this.xy[at]);
        box[2 + (at % 2)] = Math.max(box[2 + (at % 2)], this.xy[at]);
      }
      this.boxes.set(box, 4 * edge);
    }
  },

  /** Colour by a theme, and hide the edges below a confidence. Those without one always show. */
  show(theme, floor, withRoads) {
    const confidence = this.data.edges[theme.confidence] ?? [];
    this.theme = theme;
    this.isShown = (edge) => withRoads && (confidence[edge] ?? 1) >= floor;
    for (const { el, coords } of Object.values(this._tiles ?? {})) this.draw(el, coords);
  },

  createTile(coords) {
    const canvas = document.createElement("canvas");
    this.draw(canvas, coords);
    return canvas;
  },

  *edgesIn(left, top, right, bottom) {
    const boxes = this.boxes;
    for (let edge = 0, at = 0; edge < this.count; edge++, at += 4) {
      const touches = boxes[at] <= right && boxes[at + 1] <= bottom && boxes[at + 2] >= left && boxes[at + 3] >= top;
      if (touches && this.isShown(edge)) yield edge;
    }
  },

  draw(canvas, { x: column, y: row, z: zoom }) {
    const size = this.options.tileSize, scale = 2 ** zoom / this.data.pixel, sharpness = Math.min(devicePixelRatio, 2);
    const left = (column * size) / scale, top = (row * size) / scale, margin = 12 / scale, side = size / scale;
    canvas.width = canvas.height = size * sharpness;
    const pen = canvas.getContext("2d"), { styles, classes } = this.theme, paths = styles.map(() => new Path2D());
    pen.scale(sharpness, sharpness);
    for (const edge of this.edgesIn(left - margin, top - margin, left + side + margin, top + side + margin)) {
      const path = paths[classes[edge]], last = this.offsets[edge + 1] - 1;
      for (let at = this.offsets[edge], lastX, lastY; at <= last; at++) {
        const x = (this.xy[2 * at] - left) * scale, y = (this.xy[2 * at + 1] - top) * scale;
        if (lastX === undefined) path.moveTo(x, y);
        else if (at === last || Math.abs(x - lastX) + Math.abs(y - lastY) > 2) path.lineTo(x, y);
        else continue;
        lastX = x, lastY = y;
      }
    }
    // From far off, thick lines would fill the map, and take long to draw.
    const isNear = scale > 0.12, weight = isNear ? 1 : Math.max(0.4, scale / 0.2);
    pen.lineJoin = pen.lineCap = isNear ? "round" : "butt";
    for (const isCasing of isNear ? [true, false] : [false]) {
      styles.forEach((style, number) => {
        pen.strokeStyle = isCasing ? this.data.casing : style.colour;
        pen.lineWidth = weight * style.width_px + 2 * isCasing;
        pen.setLineDash(style.is_dashed && isNear && !isCasing ? [5, 7] : []);
        pen.stroke(paths[number]);
      });
    }
    this.drawPlaces(pen, left, top, scale, weight);
  },

  drawPlaces(pen, left, top, scale, weight) {
    const { places: { x = [], y }, access: { styles, classes } } = this.data, size = this.options.tileSize;
    pen.setLineDash([]);
    pen.strokeStyle = this.data.casing;
    pen.lineWidth = 1.5 * weight;
    styles.forEach((style, number) => {
      pen.fillStyle = style.colour;
      x.forEach((_, place) => {
        const across = (x[place] - left) * scale, down = (y[place] - top) * scale;
        if (+classes[place] !== number || Math.max(-across, -down, across - size, down - size) > 12) return;
        pen.beginPath();
        pen.arc(across, down, style.width_px * (x.length > 300 ? weight : 1), 0, 2 * Math.PI);
        pen.fill();
        pen.stroke();
      });
    });
  },

  /** The shown edge that is nearest to a point, within a reach; or undefined. */
  edgeAt(x, y, reach) {
    const point = (at) => L.point(this.xy[2 * at], this.xy[2 * at + 1]);
    let nearest;
    for (const edge of this.edgesIn(x - reach, y - reach, x + reach, y + reach)) {
      for (let at = this.offsets[edge] + 1; at < this.offsets[edge + 1]; at++) {
        const gap = L.LineUtil.pointToSegmentDistance(L.point(x, y), point(at - 1), point(at));
        if (gap <= reach) [nearest, reach] = [edge, gap];
      }
    }
    return nearest;
  },

  /** An edge's vertices as Leaflet takes them. */
  lineOf(edge) {
    const first = this.offsets[edge], length = this.offsets[edge + 1] - first;
    return Array.from({ length }, (_, at) => [this.xy[2 * (first + at) + 1], this.xy[2 * (first + at)]]);
  },
});
