// What plugins put before the timeline, such as the factory's tasks.

function block({ heading, text, is_diff }) {
  const tone = (line) => (/^(diff |\+\+\+ |--- )/.test(line) ? "file" : { "+": "good", "-": "bad", "@": "quiet" }[line[0]] ?? "");
  const lines = is_diff ? text.split("\n").map((line) => element("span", tone(line), `${line}\n`)) : [text];
  return element("div", "", element("h4", "", heading), element("pre", "", ...lines));
}

function item({ id, title, state, tone, facts, note, blocks }) {
  const name = element("span", "", element("b", "", title), " ", element("code", "quiet", id));
  const line = [element("span", tone, state), name, element("span", "quiet", facts), element("p", "", note)];
  if (!blocks.length) return element("div", "item", element("div", "line", ...line));
  const made = element("details", "item", element("summary", "line", ...line));
  made.addEventListener("toggle", () => made.append(...blocks.map(block)), { once: true });
  return made;
}

function section({ title, items, count }) {
  const heading = element("h3", "", `${title} `, element("span", "quiet", count.toLocaleString("en")));
  const rest = count > items.length ? [element("p", "quiet", `${(count - items.length).toLocaleString("en")} more are left out.`)] : [];
  return element("div", "", heading, element("div", "items", ...items.map(item), ...rest));
}

function lead({ title, note, sections }) {
  const head = element("div", "bar", element("h2", "", title), element("small", "", note));
  return element("section", "lead", head, ...sections.map(section));
}
