// Every workspace of the store, with its state.

import { call } from "./api.js";
import { h } from "./dom.js";
import { filterForm } from "./filters.js";
import { capital, moment, number, pathText } from "./format.js";
import { badge, empty, heading, pager, segments, stateBadge, table } from "./parts.js";
import { link } from "./route.js";

/** @param {Route} route */
export function listWorkspaces({ params: { search, state, skip } }) {
  return call("workspaces", { search, state, skip: Number(skip ?? 0) });
}

/** @param {Workspace} it */
function row(it) {
  const agents = new Set(it.mounts.map((mount) => mount.agent));
  return [
    [
      h("a.row.name", { href: link({ workspace: it.id }, "timeline") }, it.name),
      h("small.under", {}, h("code", {}, it.root ? pathText(it.root) : it.id)),
    ],
    stateBadge(it),
    [...agents].map((agent) => badge("grey", agent)),
    number(it.head_seq),
    h("span.dim", {}, moment(it.updated)),
  ];
}

/** @param {Route} route */
export async function workspacesPage(route) {
  const { workspaces, counts, next } = await listWorkspaces(route);
  /** @type {[string, number][]} */
  const states = [
    ["", counts.active + counts.archived + counts.destroyed],
    ...Object.entries(counts),
  ];
  /** @type {[string, Child][]} */
  const choices = states.map(([state, total]) => [
    state,
    [capital(state || "all"), h("small", {}, number(total))],
  ]);
  return [
    heading("Workspaces", segments(route, "state", choices)),
    filterForm(route, [{ name: "search", label: "Search", hint: "A name or an id" }]),
    workspaces.length
      ? table(["Workspace", "State", "Agents at work", "Events", "Last event"], workspaces.map(row))
      : empty("grid", "No workspace matches", "Make one with ", h("code", {}, "wardfs run"), "."),
    pager(route, "skip", next),
  ];
}
