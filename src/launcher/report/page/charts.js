// Lanes, which draw bars, curves and heat maps against the report's one time axis.

const CHART_WIDTH = 1200;
const TICK_SECONDS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DAY_MS = 86400000;
const MOST_TICKS = 9;

const fractionAt = (ms) => Math.min(Math.max((ms - data.start_ms) / totalMs, 0), 1);
const timeAt = (fraction) => data.start_ms + fraction * totalMs;
const stretchAt = (stretches, fraction) =>
  stretches.find(({ start, end }) => start <= timeAt(fraction) && timeAt(fraction) <= end);
const during = ({ start, end }) => `${moment(start)}, for ${span(end - start)}`;

const lane = (label, ...children) =>
  element("div", { class: "lane" }, element("div", { class: "label" }, label),
    element("div", { class: "track" }, ...children));

function placedAt(node, ms) {
  node.style.left = `${100 * fractionAt(ms)}%`;
  return node;
}

function bar(start, end, state, text, tip) {
  const width = fractionAt(end) - fractionAt(start);
  const node = element("div", { class: "bar", "data-state": state }, width > 0.03 && text);
  node.style.width = `${100 * width}%`;
  return withTip(placedAt(node, start), () => tip);
}

function axis() {
  const step = TICK_SECONDS.map((seconds) => 1000 * seconds).find((ms) => totalMs / ms <= MOST_TICKS) ??
    DAY_MS * Math.ceil(totalMs / DAY_MS / MOST_TICKS);
  const [from, to] = step < 60000 ? [11, 19] : step >= DAY_MS ? [5, 10] : [totalMs > DAY_MS ? 5 : 11, 16];
  const offset = zoneOffsetMs(data.start_ms);
  const ticks = [];
  let ms = Math.ceil((data.start_ms + offset) / step) * step - offset;
  for (; fractionAt(ms) < 0.95; ms += step) {
    // Summer time moves a tick off midnight, but must not move it to the day before.
    const text = moment(step >= DAY_MS ? ms + DAY_MS / 2 : ms).slice(from, to);
    ticks.push(placedAt(element("span", {}, text), ms));
  }
  return element("div", { class: "axis note" }, ticks);
}

// The outline of `stretches`, each with a `start` and an `end`, as steps. Gaps stay open. With
// `lowOf`, it is the area between that and `valueOf`.
function outline(stretches, top, valueOf, lowOf) {
  const x = (ms) => (CHART_WIDTH * fractionAt(ms)).toFixed(1);
  const y = (value) => (98 - (96 * value) / top).toFixed(1);
  let path = "";
  let reached = -Infinity;
  for (const stretch of stretches) {
    const value = valueOf(stretch);
    if (value == null) continue;
    const joins = !lowOf && stretch.start - reached < totalMs / CHART_WIDTH;
    path += `${joins ? "L" : "M"}${x(stretch.start)} ${y(value)}H${x(stretch.end)}`;
    if (lowOf) path += `V${y(lowOf(stretch))}H${x(stretch.start)}Z`;
    reached = stretch.end;
  }
  return path;
}

// `paths` has the outline for each class of path.
function chart(paths) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const svg = make("svg");
  svg.setAttribute("viewBox", `0 0 ${CHART_WIDTH} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  for (const [kind, steps] of Object.entries(paths)) {
    const path = svg.appendChild(make("path"));
    path.setAttribute("class", kind);
    path.setAttribute("d", steps);
  }
  return svg;
}

// One row of pixels for each rank. A value is the opacity of the accent colour.
function drawHeatMap(canvas, stretches, key, top) {
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = getComputedStyle(document.documentElement).getPropertyValue("--accent");
  context.fillRect(0, 0, canvas.width, canvas.height);
  const image = context.getImageData(0, 0, canvas.width, canvas.height);
  for (let alpha = 3; alpha < image.data.length; alpha += 4) image.data[alpha] = 0;
  for (const stretch of stretches) {
    const from = Math.floor(canvas.width * fractionAt(stretch.start));
    const to = Math.ceil(canvas.width * fractionAt(stretch.end));
    (stretch[key] ?? []).forEach((value, rank) => {
      if (value == null) return;
      for (let x = from; x < to; ++x) {
        image.data[4 * (rank * canvas.width + x) + 3] = 15 + (240 * value) / top;
      }
    });
  }
  context.putImageData(image, 0, 0);
}

