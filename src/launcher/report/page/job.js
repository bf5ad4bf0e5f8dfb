// The report on one job.

const MARK_NAMES = {
  hang: "Seemed hung",
  long_wait: "Long wait",
  host_left_out: "Host left out",
  host_unfit: "Host unfit",
  host_suspect: "Host suspect",
  link_resumed: "Link resumed",
  signal_received: "Got a signal",
};
const MOST_AWAITED_LANES = 6;
const OPEN_FAILURES = 3;

// Each rank with the mean or the peak of each metric. An earlier attempt may have had more ranks.
// `at` is its place in a sample, which differs from its rank if each host has its own launcher.
function summariseRanks(samples) {
  const widths = samples.flatMap((sample) => METRICS.map(({ key }) => sample[key]?.length));
  return Array.from({ length: highest([data.ranks.length, ...widths]) }, (_, at) => {
    const { host, device, gpu } = data.ranks[at] ?? {};
    const row = { at, rank: (data.ranks[0]?.rank ?? 0) + at, host, device, gpu };
    for (const { key, isPeak } of METRICS) {
      const known = samples.filter((sample) => sample[key]?.[at] != null);
      if (known.length === 0) continue;
      row[key] = isPeak
        ? highest(known.map((sample) => sample[key][at]))
        : sum(known, (sample) => sample[key][at] * sample.length_ms) / sum(known, (sample) => sample.length_ms);
    }
    return row;
  });
}

function jobTiles(ranks) {
  const { restarting_ms: restarting, failed_attempts_ms: failed } = data.lost;
  const failures = data.attempts.filter(({ failure }) => failure).length;
  const hosts = new Set(data.ranks.map(({ host }) => host)).size;
  const has = ({ key }) => ranks.some((rank) => rank[key] != null);
  const load = METRICS.find((metric) => !metric.isPeak && has(metric));
  const measured = load ? ranks.filter((rank) => rank[load.key] != null) : [];
  return [
    tile("Duration", span(data.end_ms - data.start_ms), `from ${moment(data.start_ms)}`),
    tile("Ranks", String(data.ranks.length), `on ${countOf(hosts, "host")}`),
    tile("Attempts", String(data.attempts.length), `${failures || "none"} failed`),
    tile("Time lost to failures", lostRange(restarting, failed, totalMs),
      failures > 0 && `${span(restarting)} to ${span(restarting + failed)}`),
    load && tile(load.label, percent(sum(measured, (rank) => rank[load.key]) / measured.length), "mean of all ranks"),
  ];
}

function attemptLanes() {
  const bars = data.attempts.map(({ attempt, state, start_ms: start, end_ms: end, failure }) =>
    bar(start, end, state, `${attempt}: ${state}`,
      `Attempt ${attempt}: ${state}\n${during({ start, end })}\n${failure?.message ?? ""}`));
  const marks = data.marks.map(({ time_ms: time, event, message }) =>
    withTip(placedAt(element("div", { class: "mark", "data-state": "warning" }), time),
      () => `${MARK_NAMES[event]} at ${moment(time)}\n${message}`));
  return [lane("Attempts", bars), marks.length > 0 && lane("Warnings", marks)];
}

function rangeOver(values = []) {
  const known = values.filter((value) => value != null);
  if (known.length === 0) return {};
  const low = known.reduce((least, value) => Math.min(least, value));
  return { low, mean: sum(known, (value) => value) / known.length, high: highest(known) };
}

function metricCurve(metric, samples) {
  const { key, label, format, floor } = metric;
  const ranges = samples.map((sample) => ({ start: sample.start, end: sample.end, ...rangeOver(sample[key]) }));
  const capacity = key === "gpu_memory_mib" ? data.ranks.map((rank) => rank.gpu_memory_mib) : [];
  const top = highest([floor, ...capacity, ...ranges.map(({ high }) => high)]);
  const svg = chart({
    band: outline(ranges, top, ({ high }) => high, ({ low }) => low),
    mean: outline(ranges, top, ({ mean }) => mean),
    chosen: "",
  });
  withTip(svg, (x) => {
    const range = stretchAt(ranges, x);
    if (range?.mean == null) return "";
    return `${label}: ${format(range.mean)}, from ${format(range.low)} to ${format(range.high)}\n${during(range)}`;
  });
  return {
    ...metric,
    top,
    node: lane([label, element("span", { class: "note" }, `0 to ${format(top)}`)], svg),
    showRank: (at) => svg.lastChild.setAttribute("d", outline(samples, top, (sample) => sample[key]?.[at])),
  };
}

const placeOf = ({ rank, host, device }) => `rank ${rank}${host ? ` on ${host} (${device})` : ""}`;

function heatMap(curves, samples, ranks) {
  const rowHeight = Math.max(1, Math.min(16, Math.floor(256 / ranks.length)));
  const height = Math.min(1024, rowHeight * ranks.length);
  const canvas = element("canvas", { width: CHART_WIDTH, height: ranks.length, role: "img" });
  canvas.style.height = `${height}px`;
  const labelStep = 2 ** Math.ceil(Math.log2((16 * ranks.length) / height));
  const labels = ranks.filter(({ at }) => at % labelStep === 0).map(({ at, rank }) => {
    const label = element("span", { class: "rank note" }, `rank ${rank}`);
    label.style.top = `${(height * at) / ranks.length}px`;
    return label;
  });
  const legend = element("span", { class: "note" });
  const choice = element("span", { class: "state", "data-state": "warning" });
  let shown;
  const show = (curve) => {
    shown = curve;
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", curves[at] === curve));
    canvas.setAttribute("aria-label", `${curve.label} of each rank over time`);
    legend.replaceChildren("0 ", element("span", { class: "scale" }), ` ${curve.format(curve.top)}`);
    drawHeatMap(canvas, samples, curve.key, curve.top);
  };
  const buttons = curves.map((curve) => {
    const button = element("button", {}, curve.label);
    button.addEventListener("click", () => show(curve));
    return button;
  });
  const rankAt = (y) => ranks[Math.floor(y * ranks.length)];
  withTip(canvas, (x, y) => {
    const sample = stretchAt(samples, x);
    const rank = rankAt(y);
    const valueOf = ({ key }) => sample[key]?.[rank.at];
    if (!sample) return placeOf(rank);
    const values = curves.filter((curve) => valueOf(curve) != null)
      .map((curve) => `${curve.label}: ${curve.format(valueOf(curve))}`);
    return [placeOf(rank), during(sample), ...values].join("\n");
  });
  canvas.addEventListener("click", (event) => {
    const rank = rankAt(placeIn(canvas, event)[1]);
    for (const curve of curves) curve.showRank(rank.at);
    choice.textContent = ` The orange curves are those of ${placeOf(rank)}.`;
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => show(shown));
  show(curves[0]);
  return [
    element("div", { class: "buttons" }, buttons, legend),
    lane(labels, canvas),
    axis(),
    note("A curve is the mean of the ranks, and its band reaches from the lowest to the highest. " +
      "CPU is in percent of one core, and Waiting is the share of time in collectives. " +
      "Click a rank's row to draw its own curves.", choice),
  ];
}

function timelineSection(samples, ranks) {
  const curves = METRICS.filter(({ key }) => samples.some((sample) => sample[key]))
    .map((metric) => metricCurve(metric, samples));
  const noSamples = "There are no samples of the ranks' use. A job records its first after about " +
    "10 seconds, and earlier releases recorded none.";
  return section("timeline", "Timeline", attemptLanes(), curves.map(({ node }) => node),
    curves.length > 0 ? heatMap(curves, samples, ranks) : [axis(), note(noSamples)]);
}

function waitsSection(samples, ranks) {
  const waits = new Map();
  const msByRank = new Map();
  for (const sample of samples) {
    for (const { rank, place, waits_in: waitsIn, percent: part } of sample.awaited ?? []) {
      const key = JSON.stringify([rank, place, waitsIn]);
      const ms = (sample.length_ms * part) / 100;
      waits.set(key, { rank, place, waitsIn, ms: ms + (waits.get(key)?.ms ?? 0) });
      msByRank.set(rank, ms + (msByRank.get(rank) ?? 0));
    }
  }
  const title = "Who waited for whom";
  if (waits.size === 0) return section("waits", title, note("No sample found ranks waiting for another."));
  const longest = [...msByRank].sort((one, other) => other[1] - one[1]).slice(0, MOST_AWAITED_LANES);
  const lanes = longest.map(([rank]) => lane(`for rank ${rank}`, samples.map((sample) => {
    const own = (sample.awaited ?? []).filter((one) => one.rank === rank);
    if (own.length === 0) return null;
    const lines = own.map((one) => `${one.percent}% in ${one.place || "an unknown place"}`);
    const node = bar(sample.start, sample.end, "warning", "", [during(sample), ...lines].join("\n"));
    node.style.boxShadow = "none";
    node.style.opacity = 0.15 + (0.85 * sum(own, (one) => one.percent)) / 100;
    return node;
  })));
  const table = sortableTable([
    { title: "Awaited rank", value: ({ rank }) => rank, format: (rank) => placeOf(ranks.find((one) => one.rank === rank) ?? { rank }) },
    { title: "It was in", value: ({ place }) => place || null, kind: "prose" },
    { title: "The others waited in", value: ({ waitsIn }) => waitsIn || null, kind: "prose" },
    { title: "Time", value: ({ ms }) => ms, format: span, kind: "number" },
    { title: "Share of the job", value: ({ ms }) => ms, format: (ms) => share(ms, totalMs), kind: "number" },
  ], [...waits.values()].sort((one, other) => other.ms - one.ms));
  return section("waits", title, lanes, axis(), table, note("These times are estimates from samples."));
}

const failureDetails = ({ last_lines: lines, hints, others, log }) => [
  lines.length > 0 && element("pre", {}, lines.join("\n")),
  hints.map((hint) => element("p", {}, `Hint: ${hint}`)),
  others.map((other) => note(other)),
  log && note("Log: ", element("code", {}, log)),
];

function failuresSection() {
  const told = data.attempts.filter(({ failure, stacks }) => failure || stacks);
  const attempts = told.map(({ attempt, state, start_ms: start, end_ms: end, hosts, failure, stacks }, at) =>
    element("details", at >= told.length - OPEN_FAILURES ? { open: "" } : {},
      element("summary", {}, element("b", {}, `Attempt ${attempt} `), stateOf(state),
        failure && ` at ${moment(end)}, after ${span(end - start)}: ${failure.message || "the cause is not on record"}`),
      failure && failureDetails(failure),
      stacks && [note("Stacks"), element("pre", { class: "stacks" }, stacks)],
      hosts.length > 0 && note(`Hosts: ${hosts.join(", ")}`)));
  const obstacles = data.obstacles.map((failure) =>
    element("details", { open: "" }, element("summary", {}, failure.message), failureDetails(failure)));
  if (attempts.length + obstacles.length === 0) return null;
  return section("failures", "Failures and stacks", attempts, obstacles,
    told.some(({ failure }) => failure) && note(LOST_TIME));
}

const warningsSection = () => section("warnings", "Warnings", sortableTable([
  { title: "Time", value: (mark) => mark.time_ms, format: moment },
  { title: "Event", value: (mark) => MARK_NAMES[mark.event] },
  { title: "Message", value: (mark) => mark.message, kind: "prose" },
], data.marks));

const ranksSection = (ranks) => section("ranks", "Ranks", sortableTable([
  { title: "Rank", value: ({ rank }) => rank },
  { title: "Host", value: ({ host }) => host },
  { title: "Device", value: ({ device, gpu }) => (gpu ? `${device}, ${gpu}` : device) },
  ...metricColumns(ranks),
], ranks), data.attempts.length > 1 && note("Hosts and devices are those of the latest attempt."));

function jobReport() {
  const samples = data.samples.map((sample) => {
    const end = Date.parse(sample.time);
    return { ...sample, start: end - sample.length_ms, end };
  });
  const ranks = summariseRanks(samples);
  return [
    element("div", { class: "tiles" }, jobTiles(ranks)),
    timelineSection(samples, ranks),
    samples.length > 0 && waitsSection(samples, ranks),
    failuresSection(),
    data.marks.length > 0 && warningsSection(),
    ranks.length > 0 && ranksSection(ranks),
  ];
}

