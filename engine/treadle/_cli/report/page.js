// The totals, the names of the lanes and the details. Whatever comes from the log is put in as text.

const LISTED = 200;
const byId = (id) => document.getElementById(id);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  for (const child of children) made.append(child);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

function fill(id, children) {
  byId(id).replaceChildren();
  for (const child of children) byId(id).append(child);
}

function duration(ms) {
  if (ms < MINUTE) return ms < SECOND ? `${ms} ms` : `${(ms / SECOND).toFixed(1)} s`;
  const [hours, minutes, seconds] = [ms / HOUR, (ms % HOUR) / MINUTE, (ms % MINUTE) / SECOND].map(Math.floor);
  return hours ? `${hours} h ${minutes} min` : `${minutes} min ${seconds} s`;
}

function card([title, figure, parts]) {
  const rows = parts.map(([label, value, tone]) => element("p", tone, element("span", "", label), element("span", "", value)));
  return element("div", "card", element("h2", "", title), element("strong", "", figure), ...rows);
}

function laneName(lane) {
  const tone = { done: "good", unfinished: "warn" }[lane.outcome] ?? "bad";
  const made = button(
    "lane",
    () => chart.show(lane.start, lane.end),
    element("b", "", lane.about || lane.name),
    element("small", "", lane.about ? lane.name : lane.isAgent ? "agent" : count(lane.spans.length, "event")),
    element("small", tone, lane.outcome),
  );
  return Object.assign(made, { title: `${lane.about} ${lane.name}`.trim() });
}

function whereAndWhen(span) {
  const took = span.end > span.start ? duration(span.end - span.start) : "";
  const parts = [chart.wallTime(span.start).slice(11, 19), span.lane.about || span.lane.name, took];
  return element("small", "", parts.filter(Boolean).join(" · "));
}

function record({ at, plugin, check, ...fields }) {
  const list = element("dl", "");
  for (const [name, text] of Object.entries(fields)) {
    list.append(element("dt", "", name), element("dd", text.length > 60 || text.includes("\n") ? "long" : "", text));
  }
  return element("div", "", element("h3", "", check), element("small", "", `${plugin} · ${at}`), list);
}

function pick(span) {
  chart.select(span);
  byId("back").hidden = !span;
  byId("heading").textContent = span ? "Details" : `Worth a look: ${troubles.length.toLocaleString("en")}`;
  fill("details", span ? details(span) : overview());
  byId("details").scrollTop = 0;
}

function details(span) {
  const head = element("div", "", element("h3", span.tone === "quiet" ? "" : span.tone, span.title), whereAndWhen(span));
  return [head, ...span.records.map((place) => record(data.records[place]))];
}

function overview() {
  if (!troubles.length) return [element("p", "quiet", "Nothing went wrong, or all that did has been settled since.")];
  const rows = troubles.slice(0, LISTED).map((span) => {
    const open = () => (pick(span), byId("scroll").focus());
    return button("", open, element("span", span.tone, span.title), whereAndWhen(span));
  });
  if (troubles.length > LISTED) rows.push(element("p", "quiet", `The other ${troubles.length - LISTED} are on the timeline.`));
  return rows;
}

function step(event) {
  const span = chart.selected ?? data.lanes[0].spans[0], { spans, place } = span.lane;
  const across = (lane) => lane && (lane.spans.findLast((other) => other.start <= span.start) ?? lane.spans[0]);
  const next = {
    ArrowLeft: () => spans[spans.indexOf(span) - 1],
    ArrowRight: () => spans[spans.indexOf(span) + 1],
    ArrowUp: () => across(data.lanes[place - 1]),
    ArrowDown: () => across(data.lanes[place + 1]),
  }[event.key];
  if (next) {
    event.preventDefault();
    pick((chart.selected && next()) ?? span);
  } else if (event.key === "Escape") pick(null);
}

const data = JSON.parse(byId("data").textContent);
data.lanes.forEach((lane, place) => {
  lane.place = place;
  lane.spans = lane.spans.map(([start, end, kind, tone, title, records]) => ({ start, end, kind, tone, title, records, lane }));
});
// A command that fails is an agent's daily work. What ended a turn or a task comes first.
const urgency = (span) => ({ turn: 0, mark: span.lane.isAgent ? 1 : 0, gate: 2 })[span.kind] ?? 3;
const unsettled = new Set(data.troubles);
const troubles = data.lanes
  .flatMap((lane) => lane.spans.filter((span) => span.kind !== "wait" && unsettled.has(span.records.at(-1))))
  .sort((a, b) => urgency(a) - urgency(b) || a.start - b.start);

fill("leads", data.leads.map(lead));
byId("leads").hidden = !data.leads.length;
fill("cards", data.cards.map(card));
fill("lanes", data.lanes.map(laneName));
const chart = new Chart(byId("chart"), data, pick);
const [began, ended] = [0, data.length].map((position) => chart.wallTime(position).slice(0, 19).replace("T", " "));
byId("about").textContent = [
  ...(data.since ? [`Since ${data.since.slice(0, 16).replace("T", " ")} UTC`] : []),
  ...(data.lanes.length ? [`${began} to ${ended.replace(began.slice(0, 11), "")} UTC`, count(data.sessions.length, "session")] : []),
  count(data.lanes.filter((lane) => lane.isAgent).length, "agent"),
  count(data.records.length, "record"),
  ...(data.damaged ? [`${count(data.damaged, "damaged line")} skipped`] : []),
].join(" · ");
byId("in").onclick = () => chart.zoom(0.5, chart.selected?.start);
byId("out").onclick = () => chart.zoom(2);
byId("fit").onclick = () => chart.fit();
byId("all").onclick = () => chart.show(0, Infinity);
byId("back").onclick = () => pick(null);
byId("scroll").onkeydown = step;
pick(null);
document.querySelector("main").hidden = !data.lanes.length;
