// Shows the page that the address names, keeps it fresh, and sends its forms.

import { hasTyping, isEdited, morphChildren } from "./morph.js";
import * as server from "./server.js";
import { clock, wordTimes } from "./times.js";

const INTERVAL = 1000, INTERVAL_WHEN_HIDDEN = 10_000, DAY = 86_400_000;
const byId = (id) => document.getElementById(id);
const main = document.querySelector("main"), door = byId("door"), outcome = byId("outcome");

// What is on the screen. `seen` is the work whose review has begun there.
const shown = { path: null, stamp: "", seen: "", at: null };
// Pages that were left with something typed in them, by their path.
const drafts = new Map();
let timer, newestRequest = 0, isSending = false;

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  wordTimes(template.content);
  return template.content;
}

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, place) => (place % 2 ? element("code", "", part) : part));
const explain = (error) => (error instanceof server.Refusal ? error.message : "The server did not answer.");

function showTrouble(text) {
  const bar = byId("trouble");
  if (bar.dataset.text !== text) bar.replaceChildren(...withCode(text));
  Object.assign(bar, { hidden: !text }).dataset.text = text;
}

function showOutcome(text, isRefusal) {
  Object.assign(outcome, { hidden: false, className: isRefusal ? "refused" : "" });
  outcome.firstChild.replaceChildren(...withCode(isRefusal ? `Not done: ${text}` : text));
  clearTimeout(showOutcome.timer);
  // What has to be read or copied stays until it is closed.
  if (!isRefusal && !/[`\n]/.test(text)) showOutcome.timer = setTimeout(() => (outcome.hidden = true), 5000);
}

function showDoor(isShown) {
  if (door.hidden !== isShown) return;
  [door.hidden, main.hidden] = [!isShown, isShown];
  if (isShown) byId("link").focus();
}

async function refresh() {
  clearTimeout(timer);
  const request = ++newestRequest;
  const headers = { "X-Stamp": shown.stamp, "X-Seen": shown.seen };
  const answer = await server.poll(location.hash.slice(2), headers).catch((error) => ({ error }));
  if (request !== newestRequest) return;
  showDoor(answer.error?.status === 401);
  if (!door.hidden) return showTrouble("");
  timer = setTimeout(refresh, document.hidden ? INTERVAL_WHEN_HIDDEN : INTERVAL);
  if (answer.error) return showFailure(answer.error);
  showTrouble("");
  shown.at = new Date();
  if (answer.isNew) update(answer);
  wordTimes(main);
  loadWhatIsUnfolded();
}

function update({ text, stamp }) {
  const isFirst = !main.querySelector("[data-title]"), focused = document.activeElement;
  morphChildren(main, parse(text));
  const page = main.querySelector("[data-title]");
  Object.assign(shown, { stamp, seen: page.dataset.seen ?? "" });
  document.title = page.dataset.title;
  // An element loses the focus when it is moved.
  if (isFirst) main.querySelector("h1").focus({ preventScroll: true });
  else if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function showFailure(error) {
  if ([404, 409].includes(error.status) && !hasTyping(main)) {
    const back = Object.assign(element("a", "", "Back to the board"), { href: "#/" });
    const words = error.status === 404 ? ["There is no such page."] : withCode(error.message);
    const page = element("div", "welcome", element("h1", "", "Nothing to show"), element("p", "", ...words), back);
    morphChildren(main, element("div", "", page));
    shown.stamp = "";
    document.title = "Treadle";
    return showTrouble("");
  }
  const cause = error.status ? `The board ${error.status === 503 ? "says" : "failed"}: ${error.message}` : "Lost the server: is `treadle ui` still running?";
  showTrouble(`${cause}${shown.at ? ` This page is from ${clock(shown.at)}.` : ""} Trying again…`);
}

function refreshFully() {
  shown.stamp = "";
  return refresh();
}

async function navigate() {
  if (/^#[^/]/.test(location.hash)) {
    const token = location.hash.slice(1);
    history.replaceState(null, "", "#/");
    await enter(token);
  }
  const path = location.hash.slice(2).split("?")[0];
  if (path !== shown.path) {
    if (hasTyping(main)) drafts.set(shown.path, [...main.childNodes]);
    main.replaceChildren(...(drafts.get(path) ?? []));
    drafts.delete(path);
    Object.assign(shown, { path, seen: "" });
    scrollTo(0, 0);
  }
  await server.recallKey();
  await refreshFully();
}

async function enter(token) {
  byId("door-error").textContent = await server.enter(token).then(() => "", explain);
}

async function enterByPastedLink(event) {
  event.preventDefault();
  const link = byId("link").value.trim();
  byId("link").value = "";
  // A token goes only to the port that it names. By now, this page's port may be somebody else's.
  if (/^http:\/\/127\.0\.0\.1:\d+\//.test(link) && new URL(link).port !== location.port) return location.assign(link);
  await enter(link.split("#").pop());
  await refreshFully();
}

function loadWhatIsUnfolded() {
  for (const holder of main.querySelectorAll("[data-load]:not([data-asked])")) {
    if (holder.closest("details:not([open])")) continue;
    holder.dataset.asked = "";
    const place = element("p", "empty", "Loading…");
    holder.replaceChildren(place);
    loadInPlaceOf(place, holder.dataset.load);
  }
}

async function loadInPlaceOf(place, path) {
  try {
    place.replaceWith(parse(await server.load(path)));
  } catch (error) {
    const again = element("button", "more", ...withCode(`Cannot show this: ${explain(error)}`), " · Try again");
    again.dataset.more = path;
    place.replaceWith(again);
  }
}

async function submit(event) {
  event.preventDefault();
  const { target: form, submitter: button } = event;
  if (isSending || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  const fields = [...form.querySelectorAll("[name]")], values = { command: button.value };
  for (const field of fields) {
    // An edit sends only what was changed, so that it undoes nobody else's.
    if (form.hasAttribute("data-changes-only") && field.type !== "hidden" && !isEdited(field)) continue;
    values[field.name] = field.type === "checkbox" ? field.checked : field.value;
  }
  const typed = () => JSON.stringify(fields.map((field) => field.type !== "hidden" && field.value)), sent = typed();
  main.ariaBusy = isSending = true;
  try {
    showOutcome(await server.command(values), false);
    if (button.hasAttribute("data-takes-text") && typed() === sent) form.reset();
    if (["reject", "take"].includes(values.command)) shown.seen = "";
  } catch (error) {
    if (error.status) showOutcome(error.message, true);
    else showOutcome("The server did not answer.\nSee the task's history for whether the command was carried out.", false);
  }
  // Whoever is refused for a change has now been told of it.
  form.querySelector("[data-held-by-typing]")?.removeAttribute("data-held-by-typing");
  main.ariaBusy = isSending = false;
  await refreshFully();
}

function chooseTime({ target }) {
  if (!target.dataset.query || (target.type !== "select-one" && !target.value)) return;
  const query = new URLSearchParams(location.hash.split("?")[1]);
  const isPreset = target.type === "select-one" && target.value;
  query.set(target.dataset.query, isPreset ? target.value : new Date(target.value || Date.now() - DAY).toISOString());
  query.delete("finished");
  location.hash = `/?${query}`;
}

function click({ target }) {
  const more = target.closest("[data-more]");
  if (more && !more.disabled) loadInPlaceOf(Object.assign(more, { disabled: true }), more.dataset.more);
  if (target.closest("[data-show-newest]")) {
    shown.seen = "";
    refreshFully();
  }
}

function press(event) {
  const { key, target } = event;
  if (key === "Escape") outcome.hidden = true;
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      target.form?.querySelector("[data-takes-text]")?.click();
    }
  } else if ((key === "j" || key === "k") && !(event.ctrlKey || event.metaKey || event.altKey)) {
    const stops = [...main.querySelectorAll(".title, .file > summary")];
    const place = stops.findIndex((stop) => stop.closest(".row, .file").contains(target));
    stops[Math.max(place + (key === "j" ? 1 : -1), 0)]?.focus();
  }
}

main.addEventListener("submit", submit);
main.addEventListener("click", click);
main.addEventListener("change", chooseTime);
main.addEventListener("toggle", loadWhatIsUnfolded, true);
main.addEventListener("input", ({ target }) => target.closest("[data-outdated]") && (shown.stamp = ""));
door.addEventListener("submit", enterByPastedLink);
door.addEventListener("paste", () => setTimeout(() => door.requestSubmit()));
outcome.lastChild.addEventListener("click", () => (outcome.hidden = true));
document.addEventListener("keydown", press);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", navigate);
addEventListener("beforeunload", (event) => (hasTyping(main) || drafts.size) && event.preventDefault());
navigate();
