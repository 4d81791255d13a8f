// A workspace's steps, newest first.

import { orRefusal, Refusal } from "./api.js";
import { chart } from "./chart.js";
import { h, icon } from "./dom.js";
import { filterForm } from "./filters.js";
import { count, day, duration, number, pathText, time } from "./format.js";
import { action, badge, download, empty, eventLink, heading, marker } from "./parts.js";
import { pager, problem, segments, titleOf } from "./parts.js";
import { link, relink } from "./route.js";

const ANY_ERROR = "any";
const QUIET = ["model_call", "mount", "unmount"];
const PROSE = ["prompt", "plan", "correction"];

/** @param {Record<string, string>} params */
function queryOf({ task, tool, error, path, since, until }) {
  /** @param {string | undefined} value */
  const list = (value) => (value ? [value] : []);
  const errors = error === ANY_ERROR ? [""] : list(error);
  return { tasks: list(task), tools: list(tool), paths: list(path), errors, since, until };
}

/** @param {View} view */
function filters(view) {
  const times = async () => ["10m ago", "1h ago", "1d ago", "base"];
  const errors = async () => [ANY_ERROR, "hidden", "read_only", "ask"];
  return filterForm(view, [
    {
      name: "task",
      label: "Task",
      hint: "All",
      offers: async () => (await view.call("names")).tasks,
    },
    {
      name: "tool",
      label: "Tool",
      hint: "All",
      offers: async () => (await view.call("names")).tools,
    },
    { name: "error", label: "Error", hint: "any, EACCES…", offers: errors },
    { name: "path", label: "Path", hint: "All" },
    { name: "since", label: "Since", hint: "The start", offers: times },
    { name: "until", label: "Until", hint: "Now", offers: times },
  ]);
}

/**
 * Lists a range of events one by one.
 * @param {View} view
 * @param {number} first
 * @param {number} last
 */
function rangeLink(view, first, last) {
  const since = first > 1 ? `@${first - 1}` : null;
  return relink(view, { view: "events", since, until: `@${last}`, before: null });
}

/**
 * @param {View} view
 * @param {Fold} fold
 */
function fileChips(view, { folded, paths, first_seq, last_seq }) {
  const counts = Object.entries(folded).map(([type, total]) => count(total, type));
  const changed = paths.map((path) =>
    h("a.chip", { href: link(view, "files", { path }) }, icon("pencil"), pathText(path)),
  );
  return [changed, h("a.dim", { href: rangeLink(view, first_seq, last_seq) }, counts.join(" · "))];
}

/**
 * @param {View} view
 * @param {Line} line
 * @param {Line | null} result
 * @param {boolean} isTeam
 */
function eventRow(view, line, result, isTeam) {
  const outcome = result?.outcome ?? line.outcome;
  const isTask = line.type.startsWith("task_");
  const facts = [
    line.tokens > 0 && count(line.tokens, "token"),
    result && duration(line.ts, result.ts),
    line.type === "tool_call" && line.step !== null ? `step ${line.step}` : `#${line.seq}`,
  ];
  return eventLink(
    view,
    line.seq,
    QUIET.includes(line.type) && outcome === "ok" ? ".row.quiet" : ".row",
    h("time", { datetime: line.ts }, time(line.ts)),
    marker({ type: line.type, outcome }),
    h("b", {}, titleOf(line)),
    (isTask || isTeam) && badge("grey", line.agent),
    outcome !== "ok" && badge("red", outcome),
    h(PROSE.includes(line.type) ? "span.words" : "code.words", {}, line.text),
    h("small", {}, facts.filter(Boolean).join(" · ")),
  );
}

/**
 * @param {View} view
 * @param {Row} row
 * @param {boolean} isTeam whether the page has several agents, so that each row names its own
 */
function entry(view, { line, result, files, troubles, trouble_count, passed }, isTeam) {
  if (passed) {
    const words = `${count(passed[1] - passed[0] + 1, "more event")}, not summed up`;
    return h(
      "li",
      {},
      h("div.more", {}, h("a.row.dim", { href: rangeLink(view, ...passed) }, words)),
    );
  }
  const [loose] = [...files, ...troubles];
  const agents = [...new Set([...files, ...troubles].map((it) => it.agent))].join(", ");
  const seq = files[0]?.last_seq ?? troubles[0]?.seq ?? 0;
  const title = [
    marker({ type: "open", outcome: "ok" }),
    h("b", {}, "Files"),
    h("span.dim", {}, agents),
  ];
  const failure = result?.outcome === "ok" ? [] : [result ?? []].flat();
  const refused = [...troubles, ...failure].map((it) =>
    eventLink(
      view,
      it.seq,
      ".trouble",
      icon("ban"),
      h("code", {}, it !== result && `${it.type} `, it.text || it.outcome),
    ),
  );
  const unlisted = trouble_count - troubles.length;
  return h(
    "li",
    {},
    line && eventRow(view, line, result, isTeam),
    !line && loose && eventLink(view, seq, ".row", h("time", {}, time(loose.ts)), title),
    line?.corrected.map((text) => h("div.more", {}, badge("amber", "Corrected"), text)),
    files.map((fold) => h("div.more", {}, fileChips(view, fold))),
    refused.map((it) => h("div.more", {}, it)),
    unlisted > 0 && h("div.more.dim", {}, `and ${number(unlisted)} more refused or failed`),
  );
}

/**
 * @param {View} view
 * @param {Answers["timeline"]} page
 */
function steps(view, { rows, older, damage }) {
  const agents = new Set(rows.flatMap(({ line }) => (line?.task_id ? line.agent : [])));
  let lastDay = "";
  const entries = rows.map((row) => {
    const ts = (row.line ?? row.files[0] ?? row.troubles[0])?.ts;
    const isNewDay = ts !== undefined && day(ts) !== lastDay;
    lastDay = ts ? day(ts) : lastDay;
    return [isNewDay && h("li.day", {}, lastDay), entry(view, row, agents.size > 1)];
  });
  return [
    damage && problem(damage),
    rows.length
      ? h("ol.card.timeline", {}, entries)
      : empty(
          "pulse",
          older ? "None of these calls matches" : "No event matches",
          older ? "Older ones may." : "Clear a filter to see more.",
        ),
    pager(view, "before", older, ["Newest", "Older"]),
  ];
}

/** @param {View} view */
export async function timelinePage(view) {
  const { params } = view;
  const [query, before] = [queryOf(params), Number(params.before) || null];
  const [page, activity] = await Promise.all([
    orRefusal(view.call("timeline", { query, before, flat: params.view === "events" })),
    orRefusal(view.call("activity", { query })),
  ]);
  const label = params.task ? "Report on this task" : "Report on the last task";
  const report = action("button", "report", label, async () => {
    download(`${view.about.name}-report.html`, await view.call("report", { task: params.task }));
  });
  const modes = segments(view, "view", [
    ["", "Steps"],
    ["events", "Events"],
  ]);
  return [
    heading("Timeline", report, modes),
    !(activity instanceof Refusal) && chart(view, activity),
    filters(view),
    page instanceof Refusal ? problem(page) : steps(view, page),
  ];
}
