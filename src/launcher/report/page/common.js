// Elements, formats and tables for both kinds of report. A job's text enters the page only through
// `element` and `textContent`, which never parse it as HTML.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const totalMs = Math.max(1, data.end_ms - data.start_ms);
const NONE = "–";
const FIRST_ROWS = 200;

// Children that are null, false or empty are left out.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child || child === 0) node.append(child);
  return node;
}

const note = (...children) => element("p", { class: "note" }, ...children);
const section = (id, title, ...children) =>
  element("section", { id }, element("h2", {}, title), ...children);
const stateOf = (state) => element("span", { class: "state", "data-state": state }, state);
const tile = (label, value, detail) =>
  element("div", { class: "tile" }, element("span", { class: "note" }, label),
    element("b", {}, value), element("span", { class: "note" }, detail));

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const highest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const countOf = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const percent = (value) => `${Math.round(value)}%`;
const size = (mib) => (mib < 1024 ? `${Math.round(mib)} MiB` : `${(mib / 1024).toFixed(1)} GiB`);

function share(part, whole) {
  const value = (100 * part) / Math.max(1, whole);
  if (value === 0 || value >= 10) return percent(value);
  return value < 0.1 ? "<0.1%" : `${value.toFixed(1)}%`;
}

function span(ms) {
  const seconds = Math.round(ms / 1000);
  const two = (large, small, units) =>
    `${Math.floor(seconds / large)}${units[0]} ${Math.floor((seconds % large) / small)}${units[1]}`;
  if (ms < 10000) return `${(ms / 1000).toFixed(1)}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return two(60, 1, "ms");
  return seconds < 86400 ? two(3600, 60, "hm") : two(86400, 3600, "dh");
}

const zoneOffsetMs = (ms) => -60000 * new Date(ms).getTimezoneOffset();
// "2026-03-01 14:05:09", in the reader's time zone.
const moment = (ms) => new Date(ms + zoneOffsetMs(ms)).toISOString().slice(0, 19).replace("T", " ");

const METRICS = [
  { key: "gpu_percent", label: "GPU load", format: percent, floor: 100 },
  { key: "gpu_memory_mib", label: "GPU memory", format: size, floor: 1, isPeak: true },
  { key: "cpu_percent", label: "CPU", format: percent, floor: 100 },
  { key: "memory_mib", label: "Memory", format: size, floor: 1, isPeak: true },
  { key: "wait_percent", label: "Waiting", format: percent, floor: 100 },
];

// The columns of the metrics that any of `rows` has.
const metricColumns = (rows) =>
  METRICS.filter(({ key }) => rows.some((row) => row[key] != null)).map((metric) => ({
    title: `${metric.label}, ${metric.isPeak ? "peak" : "mean"}`,
    value: (row) => row[metric.key],
    format: metric.format,
    kind: "number",
  }));

// The least and the most that failures can have cost, as shares of `whole`.
function lostRange(restarting, failed, whole) {
  const [least, most] = [share(restarting, whole), share(restarting + failed, whole)];
  return least === most ? least : `${least} to ${most}`;
}

const LOST_TIME =
  "Platoon does not know the checkpoints, so it gives the time lost as a range. The low end is the " +
  "time from each failure until the next attempt's workers started. The high end adds the whole " +
  "of each failed attempt, as if it had saved nothing. Reaching --time-limit is no loss.";

// Shows what `textAt` returns for a place within `node`, as fractions of its width and height.
function withTip(node, textAt) {
  const tip = document.getElementById("tip");
  node.addEventListener("pointermove", (event) => {
    const text = textAt(...placeIn(node, event));
    tip.hidden = !text;
    tip.textContent = text;
    tip.style.left = "0";
    const fitsBelow = event.clientY + 16 + tip.offsetHeight < innerHeight;
    const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20);
    tip.style.left = `${Math.max(0, left)}px`;
    tip.style.top = `${event.clientY + (fitsBelow ? 16 : -8 - tip.offsetHeight)}px`;
  });
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  return node;
}

function placeIn(node, event) {
  const box = node.getBoundingClientRect();
  const within = (fraction) => Math.min(Math.max(fraction, 0), 0.99999);
  return [within((event.clientX - box.x) / box.width), within((event.clientY - box.y) / box.height)];
}

const collator = new Intl.Collator(undefined, { numeric: true });

// A sweep's values are text, and 1e-4 must still come before 0.01.
function compare(left, right) {
  const isNumber = (value) => value !== "" && Number.isFinite(Number(value));
  if (isNumber(left) && isNumber(right)) return left - right;
  return isNumber(right) - isNumber(left) || collator.compare(left, right);
}

// A column has a `title` and a `value` of a row, and may have a `format` and a `kind`, which is its
// class. A click on a title sorts by that column, with missing values last.
function sortableTable(columns, unsorted) {
  const rows = [...unsorted];
  const body = element("tbody");
  const more = element("button", {}, `Show all ${rows.length} rows`);
  more.hidden = rows.length <= FIRST_ROWS;
  const cell = (row, { value, format = String, kind = "" }) =>
    element("td", { class: kind }, value(row) == null ? NONE : format(value(row)));
  const fill = () => {
    body.replaceChildren();
    for (const row of more.hidden ? rows : rows.slice(0, FIRST_ROWS)) {
      body.append(element("tr", {}, columns.map((column) => cell(row, column))));
    }
  };
  const heads = columns.map(({ title, value, kind = "" }) => {
    const head = element("th", { class: kind }, element("button", {}, title));
    head.addEventListener("click", () => {
      const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort((one, other) => {
        const [left, right] = [value(one), value(other)];
        return (left == null) - (right == null) || (left == null ? 0 : sign * compare(left, right));
      });
      fill();
    });
    return head;
  });
  more.addEventListener("click", () => {
    more.hidden = true;
    fill();
  });
  fill();
  const table = element("table", {}, element("thead", {}, element("tr", {}, heads)), body);
  return element("div", {}, element("div", { class: "table" }, table), element("p", {}, more));
}

