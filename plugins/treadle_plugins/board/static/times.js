// Times are worded here, in the browser's zone, so that an age grows without a word from the server.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const TIME = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });

function age(when) {
  const seconds = Math.max((Date.now() - when) / 1000, 0);
  const [unit, size] = UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export function clock(when) {
  const isToday = when.toDateString() === new Date().toDateString();
  return isToday ? TIME.format(when) : `${DAY.format(when)}, ${TIME.format(when)}`;
}

export function wordTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const when = new Date(time.dateTime);
    if (isNaN(when)) continue;
    const words = time.className === "age" ? age(when) : clock(when);
    if (time.textContent !== words) time.textContent = words;
    time.title ||= when.toString();
  }
  for (const field of root.querySelectorAll("input[data-time]")) {
    const when = new Date(field.dataset.time);
    if (!isNaN(when)) field.defaultValue = new Date(when - when.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }
}
