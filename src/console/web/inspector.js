// Why an event happened: its prompt, plan and tool call, and what the agent had read.

import { h, icon } from "./dom.js";
import { moment, pathText } from "./format.js";
import { badge, eventLink, marker, titleOf } from "./parts.js";
import { link, relink } from "./route.js";

const INFERRED = "Nothing names it as a parent: it is the nearest one before";
/** Deeper links are not indented further. */
const MOST_LEVELS = 5;
/** The process in such an event only reported it. */
const TOLD = ["prompt", "plan", "model_call", "tool_call", "tool_result", "correction"];

/** @param {Route} route */
export function closeButton(route) {
  return h("a.button.plain.close", { href: relink(route), title: "Close" }, icon("close"));
}

/**
 * @param {View} view
 * @param {Line} line
 * @param {number} [level]
 */
function node(view, line, level = 0) {
  const isProse = ["prompt", "plan"].includes(line.type);
  const isOpen = String(line.seq) === view.params.event;
  const item = h(
    level ? "li.nested" : "li",
    { "aria-current": isOpen && "true" },
    eventLink(
      view,
      line.seq,
      ".node",
      marker(line),
      h("b", {}, titleOf(line)),
      line.outcome !== "ok" && badge("red", line.outcome),
      h(
        "small",
        { title: line.inferred && INFERRED },
        line.inferred && "inferred · ",
        `#${line.seq}`,
      ),
    ),
    line.text && h(isProse ? "p" : "pre", {}, line.text),
    line.corrected.map((text) => h("p", {}, badge("amber", "Corrected"), " ", text)),
  );
  return indented(item, level);
}

/**
 * @param {HTMLElement} item
 * @param {number} level
 */
function indented(item, level) {
  item.style.setProperty("--level", String(Math.min(level, MOST_LEVELS)));
  return item;
}

/**
 * @param {View} view
 * @param {Line[]} lines
 * @param {number} level
 */
function eventsUnder(view, lines, level) {
  const links = lines.map(({ seq, type, tool, text, outcome }) =>
    eventLink(
      view,
      seq,
      outcome === "ok" ? ".node" : ".node.trouble",
      h("span", {}, tool ?? type),
      h("code", { title: text }, text),
    ),
  );
  return indented(h("li.nested", {}, h("div.children", {}, links)), level);
}

/**
 * @param {string} title
 * @param {Child[]} items
 * @param {Child} [note]
 */
function section(title, items, note) {
  const end = note && h("p.dim", {}, note);
  return items.length > 0 && h("section", {}, h("h3", {}, title), h("ol.tree", {}, items), end);
}

/**
 * @param {View} view
 * @param {Answers["trace"]["reads"][number]} read
 */
function readItem(view, { seq, path, content, at, step }) {
  const label = [icon("file"), h("code", {}, pathText(path))];
  const version = h(
    "small",
    { title: content ?? "" },
    step !== null && `step ${step} · `,
    `#${seq}`,
  );
  const href = link(view, "files", {
    path,
    at: `@${at ?? seq}`,
    content,
    event: view.params.event,
  });
  return h("li.read", {}, h("a.node", { href }, label, version));
}

/** @param {View} view */
export async function decisionTree(view) {
  const trace = await view.call("trace", { event: view.params.event });
  const { event, raw, chain, result } = trace;
  const depth = chain.length;
  const resultLevel = [...chain, event].findLastIndex((it) => it.type === "tool_call") + 1;
  const tree = [
    ...[...chain, event].map((line, level) => node(view, line, level)),
    trace.children.length > 0 && eventsUnder(view, trace.children, depth + 1),
    result && node(view, result, resultLevel),
  ];
  const task = event.task_id;
  /** @type {[string, Child][]} */
  const facts = [
    ["Agent", event.agent],
    ["Task", task && h("a", { href: link(view, "timeline", { task }) }, task)],
    ["Step", event.step],
    ["Time", moment(event.ts)],
    [
      TOLD.includes(event.type) ? "Reported by" : "Command",
      raw.actor.command && h("code", {}, raw.actor.command),
    ],
  ];
  const known = facts.filter(([, value]) => value !== null);
  /** @param {Line[]} lines */
  const flat = (lines) => lines.map((line) => node(view, line));
  return [
    h("h2", {}, `Event ${event.seq}`),
    h("dl.facts", {}, ...known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    section("Decision tree", tree, trace.children_cut && "Later events under it are left out."),
    section("Also open, and may be the cause instead", flat(trace.also_open)),
    section(
      "Had read",
      trace.reads.toReversed().map((read) => readItem(view, read)),
      trace.reads_cut && "Earlier reads are left out.",
    ),
    section("Had also been told", flat(trace.told)),
    h(
      "details",
      { id: "raw" },
      h("summary", { id: "raw-summary" }, "The event as JSON"),
      h("pre", {}, JSON.stringify(raw, null, 2)),
    ),
  ];
}
