// The report on a sweep.

const lengthOf = (run) => run.end_ms - run.start_ms;
const valuesOf = (run) => data.names.map((name) => `${name}=${run.values[name]}`).join(" ");

// Each GPU that a run has had, with those runs.
function gpusOf(runs) {
  const gpus = new Map();
  for (const run of runs) {
    for (const { host, device } of run.devices.filter((one) => one.is_gpu)) {
      const name = `${host}:${device}`;
      if (!gpus.has(name)) gpus.set(name, new Set());
      gpus.get(name).add(run);
    }
  }
  return [...gpus].map(([name, own]) => ({ name, runs: [...own] }))
    .sort((one, other) => compare(one.name, other.name));
}

// Weighted by time. Null if none of `runs` has samples.
function meanLoad(runs) {
  const known = runs.filter((run) => run.gpu_percent != null);
  return known.length === 0 ? null : sum(known, (run) => run.gpu_percent * lengthOf(run)) / Math.max(1, sum(known, lengthOf));
}

// How many of `runs` were under way over time. One that is listed twice counts twice.
function countLane(label, runs) {
  const changes = runs.flatMap((run) => [[run.start_ms, 1], [run.end_ms, -1]])
    .sort((one, other) => one[0] - other[0] || one[1] - other[1]);
  let count = 0;
  const steps = changes.slice(0, -1).map(([start, change], at) =>
    ({ start, end: changes[at + 1][0], count: (count += change) }));
  const countIn = (step) => step.count;
  const top = highest([1, ...steps.map(countIn)]);
  const svg = chart({ band: outline(steps, top, countIn, () => 0), mean: outline(steps, top, countIn) });
  withTip(svg, (x) => `${label}: ${stretchAt(steps, x)?.count ?? 0}\n${moment(timeAt(x))}`);
  return lane([label, element("span", { class: "note" }, `0 to ${top}`)], svg);
}

function useSection(started, gpus) {
  if (gpus.length === 0) return section("use", "Timeline", countLane("Runs at once", started), axis());
  const runBar = (run) => bar(run.start_ms, run.end_ms, run.state, String(run.number),
    `Run ${run.number}: ${run.state}\n${valuesOf(run)}\n${during({ start: run.start_ms, end: run.end_ms })}`);
  return section("use", "Use of the GPUs",
    countLane("GPUs held", gpus.flatMap(({ runs }) => runs)),
    gpus.map(({ name, runs }) => lane(name, runs.map(runBar))),
    axis(),
    sortableTable([
      { title: "GPU", value: ({ name }) => name },
      { title: "Runs", value: ({ runs }) => runs.length, kind: "number" },
      { title: "Share of the time held", value: ({ runs }) => sum(runs, lengthOf), format: (ms) => share(ms, totalMs), kind: "number" },
      { title: "Mean load of its runs", value: ({ runs }) => meanLoad(runs), format: percent, kind: "number" },
    ], gpus));
}

function sweepTiles(started, gpus) {
  const counts = new Map();
  for (const { state } of data.runs) counts.set(state, (counts.get(state) ?? 0) + 1);
  const held = gpus.flatMap(({ runs }) => runs);
  const load = meanLoad(held);
  const lost = (part) => sum(started, (run) => run.lost[part]);
  return [
    tile("Duration", span(data.end_ms - data.start_ms), `from ${moment(data.start_ms)}`),
    tile("Runs", String(data.runs.length), [...counts].map(([state, count]) => `${count} ${state}`).join(", ")),
    gpus.length > 0 && tile("GPU time", span(sum(held, lengthOf)),
      `${share(sum(held, lengthOf), gpus.length * totalMs)} of the time of ${countOf(gpus.length, "GPU")}`),
    tile("Time lost to failures",
      lostRange(lost("restarting_ms"), lost("failed_attempts_ms"), sum(started, lengthOf)), "of the runs' time"),
    load != null && tile("GPU load", percent(load), "mean while held"),
  ];
}

function sweepReport() {
  const started = data.runs.filter((run) => run.start_ms != null);
  const gpus = gpusOf(started);
  const hostsOf = ({ devices = [] }) => [...new Set(devices.map(({ host }) => host))].join(", ") || null;
  const table = sortableTable([
    { title: "Run", value: (run) => run.number },
    ...data.names.map((name) => ({ title: name, value: (run) => run.values[name] })),
    { title: "State", value: (run) => run.state, format: stateOf },
    { title: "Started", value: (run) => run.start_ms, format: moment },
    { title: "Duration", value: (run) => run.start_ms && lengthOf(run), format: span, kind: "number" },
    { title: "Restarts", value: (run) => run.restarts, kind: "number" },
    { title: "Hosts", value: hostsOf },
    ...metricColumns(data.runs),
    { title: "Cause", value: (run) => run.cause && [run.cause, run.last_line].filter(Boolean).join(": "), kind: "prose" },
  ], data.runs);
  return [
    element("div", { class: "tiles" }, sweepTiles(started, gpus)),
    section("runs", "Runs", data.cause && element("p", {}, data.cause), table,
      note("For the page on one run, use ", element("code", {}, `platoon report ${data.id}.RUN`), ". ", LOST_TIME)),
    started.length > 0 && useSection(started, gpus),
  ];
}

