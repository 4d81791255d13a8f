// Files at any state, each line with the event that wrote it.

import { orRefusal, Refusal } from "./api.js";
import { h, icon } from "./dom.js";
import { filterForm } from "./filters.js";
import { count, moment, number, pathText } from "./format.js";
import { empty, eventLink, heading, notice, pager, problem, reference } from "./parts.js";
import { statePicker, table } from "./parts.js";
import { link } from "./route.js";

const MOST_LINES = 3000;
const MOST_CANDIDATES = 8;

/** @param {View} view */
function breadcrumbs(view) {
  const { at, path = "" } = view.params;
  const names = path.split("/").filter((name) => name && name !== ".");
  const crumbs = names.map((name, index) => {
    const href = link(view, "files", { at, path: names.slice(0, index + 1).join("/") });
    return [h("span.dim", {}, "/"), h("a", { href }, pathText(name))];
  });
  const top = h("a", { href: link(view, "files", { at }) }, view.about.name);
  return h("span.crumbs", {}, top, crumbs);
}

/**
 * @param {View} view
 * @param {Answers["show"]} shown
 */
function listing(view, { entries, whole }) {
  const { at, path, skip } = view.params;
  const sorted = entries.toSorted((a, b) => +(b.kind === "directory") - +(a.kind === "directory"));
  const items = sorted.map(({ name, kind }) => {
    const href = link(view, "files", { at, path: path ? `${path}/${name}` : name });
    const symbol = icon(kind === "special" ? "dot" : kind);
    return h("li", {}, h(`a.row.${kind}`, { href }, symbol, h("span", {}, pathText(name))));
  });
  return [
    items.length ? h("ul.card.listing", {}, items) : empty("directory", "This directory is empty"),
    pager(view, "skip", whole ? null : Number(skip ?? 0) + entries.length),
  ];
}

/**
 * @param {View} view
 * @param {string} [at]
 * @returns {Promise<Answers["blame"] & {refusal?: Refusal}>}
 */
async function blameOf(view, at) {
  const blamed = await orRefusal(view.call("blame", { path: view.params.path, at }));
  return blamed instanceof Refusal ? { refusal: blamed } : blamed;
}

/**
 * A fork's lines may come from its parent's record.
 * @param {View} view
 * @param {Author} author
 * @param {Child[]} label
 */
function authorLink(view, { workspace, seq }, ...label) {
  return workspace === view.about.name
    ? eventLink(view, seq, ".row", label)
    : h("a.row", { href: link({ workspace }, "timeline", { event: seq }) }, label);
}

/**
 * @param {View} view
 * @param {Author[]} authors those who could have written a line
 */
function origin(view, authors) {
  const [only] = authors;
  if (only && authors.length === 1) {
    const how = only.step === null ? only.type : `step ${only.step}`;
    const who = h(only.by_user ? "span" : "b", { title: only.command ?? "" }, only.agent);
    return authorLink(view, only, who, " ", h("small", {}, how));
  }
  const links = authors.slice(0, MOST_CANDIDATES).map((it) => authorLink(view, it, `#${it.seq}`));
  const rest = authors.length > MOST_CANDIDATES && "…";
  return h("div.doubt", {}, authors.length ? "One of" : "Unknown", links, rest);
}

/**
 * @param {View} view
 * @param {{why: string, writes: Author[]}} blamed
 */
function writes(view, { why, writes }) {
  const rows = writes.map((it) => [
    authorLink(view, it, `#${it.seq} ${it.type}`),
    it.agent,
    it.step,
    h("code", {}, it.command),
    h("span.dim", {}, moment(it.ts)),
  ]);
  return [
    notice(`It has no lines to show, since ${why}. These events wrote it.`),
    table(["Event", "Agent", "Step", "Command", "Time"], rows),
  ];
}

/**
 * @param {View} view
 * @param {Answers["show"]} shown
 * @param {string} at
 */
async function file(view, { text, whole }, at) {
  const blamed = whole && at !== "base" ? await blameOf(view, at) : {};
  if (text === null) {
    return blamed.writes ? writes(view, blamed.writes) : empty("file", "This is not text");
  }
  const blame = blamed.lines;
  const lines = text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : [];
  const rows = lines.slice(0, MOST_LINES).map((line, index) => {
    const source = blame?.lines[index]?.source;
    const starts = source !== undefined && source !== blame?.lines[index - 1]?.source;
    return h(
      starts ? "tr.starts" : "tr",
      {},
      blame && h("td.origin", {}, starts && origin(view, blame.sources[source] ?? [])),
      h("td.number", {}, index + 1),
      h("td.text", {}, line),
    );
  });
  const size = whole && `${count(lines.length, "line")} · ${count(whole.size, "byte")}`;
  const isCut = !whole || lines.length > MOST_LINES;
  const rest = [h("code", {}, "wardfs show"), " prints all of it."];
  return [
    blamed.refusal && problem(blamed.refusal),
    isCut && notice(`Only the first ${number(rows.length)} lines are shown. `, rest),
    h(
      "div.card",
      {},
      h("div.bar", {}, h("span", {}, size), h("code.dim", {}, whole?.content?.slice(0, 19))),
      h("table.code", {}, h("tbody", {}, rows)),
    ),
  ];
}

/**
 * The versions between snapshots are reclaimed, but a state near by may hold the very same bytes.
 * @param {View} view
 * @param {Snapshot[]} snapshots newest first
 */
async function findVersion(view, snapshots) {
  const { path, content, at = "" } = view.params;
  const seq = Number(at.slice(1));
  const near = [snapshots.find((it) => it.seq <= seq), snapshots.findLast((it) => it.seq > seq)];
  for (const state of [...near.flatMap((it) => it?.id ?? []), "@1", reference(view, "now")]) {
    const shown = await orRefusal(view.call("show", { path, at: state }));
    if (!(shown instanceof Refusal) && shown.whole?.content === content) {
      return [
        notice(`These are the bytes that were read, as ${state} keeps them.`),
        await file(view, shown, state),
      ];
    }
  }
  return null;
}

/**
 * @param {View} view
 * @param {Snapshot[]} snapshots
 */
async function contents(view, snapshots) {
  const { path = ".", skip, content } = view.params;
  const at = reference(view, view.params.at ?? "now");
  const shown = await orRefusal(view.call("show", { path, at, skip: Number(skip ?? 0) }));
  if (shown instanceof Refusal) {
    return (content && (await findVersion(view, snapshots))) || problem(shown);
  }
  return {
    directory: () => listing(view, shown),
    file: () => file(view, shown, at),
    symlink: () => empty("symlink", "A symlink", "To ", h("code", {}, shown.text)),
    special: () => empty("dot", "A special file", "It has no contents."),
  }[shown.kind]();
}

/** @param {View} view */
async function destroyedFiles(view) {
  const { path } = view.params;
  const blamed = path ? await blameOf(view) : {};
  const asked = "Name a file to see which events wrote it.";
  return [
    filterForm(view, [{ name: "path", label: "Path", hint: "drafts/quote.md" }]),
    blamed.refusal && problem(blamed.refusal),
    blamed.writes && writes(view, blamed.writes),
    !path && empty("ban", "This workspace was destroyed", "Its contents are gone. ", asked),
  ];
}

/** @param {View} view */
export async function filesPage(view) {
  const { path, at = "now" } = view.params;
  const history = path && h("a.button", { href: link(view, "timeline", { path }) }, "History");
  if (view.about.state === "destroyed") {
    return [heading("Files", history), await destroyedFiles(view)];
  }
  const snapshots = await view.call("snapshots");
  const picker = statePicker(view, { name: "at", label: "At", chosen: at }, snapshots);
  return [heading(breadcrumbs(view), picker, history), await contents(view, snapshots)];
}
