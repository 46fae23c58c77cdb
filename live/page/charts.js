// The page's drawings. Each takes figures and fills an element; none knows of the fleet.

const MARGIN = { left: 36, right: 10, top: 6, bottom: 20 };
const GAP_S = 3; // A longer wait between two points breaks the line.
const TRAIL_S = 10;

export const signed = (value, digits = 0) => value.toFixed(digits).replace(/^-(0\.?0*)$/, "$1").replace("-", "−");

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  parent.append(element);
}

const path = (points) => "M" + points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L");

function ticks([low, high], most, steps = [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 1000]) {
  const step = steps.find((each) => (high - low) / each <= most) ?? steps.at(-1);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

// Clears `svg` and draws its grid. Returns the function from values to pixels.
function frame(svg, xRange, yRange, xLabel, yLabel) {
  const right = svg.clientWidth - MARGIN.right, bottom = svg.clientHeight - MARGIN.bottom;
  const scale = (value, [low, high], from, to) =>
    from + Math.min(Math.max((value - low) / (high - low), 0), 1) * (to - from);
  const place = (x, y) => [scale(x, xRange, MARGIN.left, right), scale(y, yRange, bottom, MARGIN.top)];
  svg.replaceChildren();
  for (const value of ticks(xRange, Math.min((right - MARGIN.left) / 55, 8))) {
    const [x] = place(value, 0);
    add(svg, "path", { class: "grid", d: `M${x},${MARGIN.top}V${bottom}` });
    add(svg, "text", { x, y: bottom + 15, "text-anchor": x > right - 5 ? "end" : "middle" }, xLabel(value));
  }
  for (const value of ticks(yRange, 6)) {
    const [, y] = place(0, value);
    add(svg, "path", { class: "grid", d: `M${MARGIN.left},${y}H${right}` });
    add(svg, "text", { x: MARGIN.left - 6, y: y + 4, "text-anchor": "end" }, yLabel(value));
  }
  return place;
}

// `recent` holds [time in s, mean dBm, lowest dBm, direction].
export function drawPower(svg, recent, nowS) {
  const points = recent.filter(([timeS, mean]) => mean !== null && timeS >= nowS - 300);
  const means = points.length ? points.map(([, mean]) => mean) : [-50];
  const high = Math.ceil((Math.max(...means) + 1) / 5) * 5;
  const low = Math.min(Math.floor((Math.min(...means) - 2) / 5) * 5, high - 15);
  const spanS = [30, 60, 120].find((each) => nowS - (points[0]?.[0] ?? nowS) <= each) ?? 300;
  const ago = (s) => (s === 0 ? "now" : spanS > 120 && s % 60 === 0 ? `${signed(s / 60)} min` : `${signed(s)} s`);
  const place = frame(svg, [-spanS, 0], [low, high], ago, (dbm) => (points.length ? signed(dbm) : ""));
  const runs = [];
  points.forEach((point, index) => {
    if (!index || point[0] - points[index - 1][0] > GAP_S) runs.push([]);
    runs.at(-1).push(point);
  });
  for (const run of runs) {
    const line = run.map(([timeS, mean]) => place(timeS - nowS, mean));
    const floor = run.map(([timeS, mean, lowest]) => place(timeS - nowS, lowest ?? mean)).reverse();
    add(svg, "path", { class: "band", d: path([...line, ...floor]) + "Z" });
    add(svg, "path", { class: "trend", d: path(line) });
  }
}

export function drawBeam(svg, recent) {
  const aimed = recent.filter((point) => point[3]);
  const reach = (axis, least) => {
    const most = Math.max(least, ...aimed.map((point) => Math.abs(point[3][axis]) + 4));
    return [-most, most];
  };
  const degrees = (value) => `${signed(value)}°`;
  const place = frame(svg, reach(0, 55), reach(1, 24), degrees, degrees);
  const trail = aimed.filter(([timeS]) => timeS >= aimed.at(-1)[0] - TRAIL_S).map((point) => place(...point[3]));
  trail.slice(1).forEach((point, index) => {
    const opacity = (0.6 * (index + 1)) / trail.length;
    add(svg, "path", { class: "trail", opacity, d: path([trail[index], point]) });
  });
  if (trail.length) add(svg, "circle", { class: "spot", cx: trail.at(-1)[0], cy: trail.at(-1)[1], r: 5 });
}

export function drawSurface(canvas, surface) {
  if (!surface) return void (canvas.width = 0);
  const { rows, columns, state_count: count } = surface;
  const states = atob(surface.states_base64), cell = Math.max(Math.floor(320 / Math.max(rows, columns)), 1);
  const gap = cell > 8 ? 2 : 0;
  Object.assign(canvas, { width: columns * cell, height: rows * cell });
  const pen = canvas.getContext("2d");
  for (let index = 0; index < rows * columns; index++) {
    pen.fillStyle = `hsl(210 80% ${88 - (56 * states.charCodeAt(index)) / (count - 1)}%)`;
    pen.fillRect((index % columns) * cell, Math.floor(index / columns) * cell, cell - gap, cell - gap);
  }
}

// An SVG path, 60 wide and 20 high, over at least 12 dB so that a steady link looks steady.
export function trendPath(powersDbm) {
  const known = powersDbm.filter((dbm) => dbm !== null);
  const high = Math.max(...known) + 2, span = Math.max(high - Math.min(...known) + 1, 12);
  const x = (index) => 60 - (powersDbm.length - 1 - index);
  const step = (dbm, index) =>
    dbm === null ? "" : `${index && powersDbm[index - 1] !== null ? "L" : "M"}${x(index)},${((20 * (high - dbm)) / span).toFixed(1)}`;
  return powersDbm.map(step).join("");
}
