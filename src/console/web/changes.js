// The difference between any two states.

import { orRefusal, Refusal } from "./api.js";
import { h } from "./dom.js";
import { count, pathText } from "./format.js";
import { badge, changeLabel, empty, heading, notice, pager, problem } from "./parts.js";
import { reference, statePicker } from "./parts.js";
import { link, relink } from "./route.js";

/** Files past so many lines of the page are closed, and drawn when they are opened. */
const MOST_OPEN_LINES = 1500;

/**
 * Marks the words in which a line differs from the one that it replaces, or that replaces it.
 * @param {string} text
 * @param {string} other
 */
function marked(text, other) {
  const [own = [], theirs = []] = [text, other].map((it) => it.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const most = Math.min(own.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && own[head] === theirs[head]) {
    head++;
  }
  while (head + tail < most && own.at(-1 - tail) === theirs.at(-1 - tail)) {
    tail++;
  }
  const last = own.splice(own.length - tail).join("");
  const changed = own.splice(head).join("");
  return head + tail ? [own.join(""), h("mark", {}, changed), last] : text;
}

/** @param {string} patch of one file, in git's format */
function hunks(patch) {
  const body = patch.split("\n").filter((line) => line);
  // Line endings are shown only where they differ.
  const isAllCrlf = !body.some(
    (line) => /^(?!--- |\+\+\+ )[-+ ]/.test(line) && !line.endsWith("\r"),
  );
  const lines = isAllCrlf ? body.map((line) => line.replace(/\r$/, "")) : body;
  const signs = lines.map((line) => line.charAt(0)).join("");
  /** @type {Map<number, string | undefined>} */
  const partners = new Map();
  for (const { index } of signs.matchAll(/(?<!-)-\+(?!\+)/g)) {
    partners.set(index, lines[index + 1]).set(index + 1, lines[index]);
  }
  let [before, after, inHunk] = [0, 0, false];
  const rows = lines.map((line, index) => {
    const start = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const tone = { "+": "added", "-": "removed", " ": "same" }[line.charAt(0)];
    inHunk = !!start || (inHunk && !line.startsWith("diff "));
    if (start) {
      [before, after] = [Number(start[1]), Number(start[2])];
    }
    if (!inHunk || !tone) {
      return inHunk && h("tr.hunk", {}, h("td", { colspan: 3 }), h("td.text", {}, line));
    }
    const numbers = [tone !== "added" && before++, tone !== "removed" && after++];
    const [text, partner] = [line.slice(1), partners.get(index)];
    return h(
      `tr.${tone}`,
      {},
      numbers.map((value) => h("td.number", {}, value)),
      h("td.sign", {}, line.charAt(0)),
      h("td.text", {}, partner ? marked(text, partner.slice(1)) : text),
    );
  });
  return h("table.code", {}, h("tbody", {}, rows));
}

/**
 * @param {View} view
 * @param {FileDiff} file
 * @param {boolean} open
 */
function fileCard(view, file, open) {
  const { path, old_path, old_mode, new_mode, lines } = file;
  const id = `diff-${encodeURIComponent(path)}`;
  const { from = "base", to } = view.params;
  const href = link(view, "files", { path, at: file.status === "deleted" ? from : to });
  const summary = h(
    "summary.bar.row",
    { id: `${id}-summary` },
    changeLabel(file),
    old_path && h("code.dim", {}, `from ${pathText(old_path)}`),
    old_mode && new_mode && old_mode !== new_mode && badge("grey", `${old_mode} → ${new_mode}`),
    file.unconfined && badge("red", "Would run outside the sandbox"),
    h(
      "span.counts",
      {},
      lines ? [h("ins", {}, `+${lines.added}`), h("del", {}, `−${lines.removed}`)] : "binary",
    ),
    h("a", { href }, "View"),
  );
  const body = () => [hunks(file.patch), ...(file.cut ? [notice("The rest is left out.")] : [])];
  const ontoggle = () => card.children.length === 1 && card.append(...body());
  const card = h("details.card", { id, open, ontoggle }, summary, open && body());
  return card;
}

/**
 * @param {View} view
 * @param {Answers["diff"]} diff
 */
function files(view, { files, summary }) {
  let drawn = 0;
  const cards = files.map((file) => {
    const open = drawn < MOST_OPEN_LINES;
    drawn += file.patch.split("\n").length;
    return fileCard(view, file, open);
  });
  const commits = (summary?.repositories ?? []).flatMap((repository) => repository.commits);
  const show = h("a", { href: relink(view, { ignored: "yes" }) }, "Show them");
  return [
    commits.map(({ id, subject }) =>
      notice("New commit ", h("code", {}, id.slice(0, 8)), " ", subject),
    ),
    !!summary?.ignored &&
      notice(`Left out: ${count(summary.ignored, "file")} that git ignores. `, show),
    !!summary?.excluded && notice(`Left out: ${count(summary.excluded, "file")} under exclude.`),
    cards.length ? cards : empty("diff", "No file differs", "Choose two other states above."),
    pager(view, "skip", summary ? null : Number(view.params.skip ?? 0) + files.length),
  ];
}

/** @param {View} view */
export async function changesPage(view) {
  const { from = "base", to = "now", skip, ignored } = view.params;
  const states = { from: reference(view, from), to: reference(view, to) };
  const [snapshots, diff] = await Promise.all([
    view.call("snapshots"),
    orRefusal(view.call("diff", { ...states, ignored: !!ignored, skip: Number(skip ?? 0) })),
  ]);
  return [
    heading(
      "Changes",
      statePicker(view, { name: "from", label: "From", chosen: from }, snapshots),
      statePicker(view, { name: "to", label: "To", chosen: to }, snapshots),
    ),
    diff instanceof Refusal ? problem(diff) : files(view, diff),
  ];
}
