// Builds the page: the heading and the last line here, and the rest by the kind of report.

document.title = `${data.name}: ${data.state} · Platoon report`;
document.querySelector("main").append(element("div", {},
  element("h1", {}, data.name, " ", stateOf(data.state)),
  element("p", {}, element("code", {}, data.command)),
  note(`${data.kind === "sweep" ? "Sweep" : "Job"} ${data.id}`,
    data.commit && ` · commit ${data.commit.slice(0, 12)}${data.dirty ? " with changes" : ""}`,
    ` · logs in ${data.logs}`),
  data.kind === "sweep" ? sweepReport() : jobReport(),
  note(`Platoon ${data.platoon_version} made this page at ${moment(data.made_ms)}. `,
    `Times are in your time zone, ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`)));
