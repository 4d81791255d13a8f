// The sidebar: a workspace's pages, its chain's status, and the theme.

import { h, icon } from "./dom.js";
import { count } from "./format.js";
import { action, badge, openDialog, stateBadge } from "./parts.js";
import { link } from "./route.js";

/** @type {[string, string, string][]} each page's name, title and icon */
export const TABS = [
  ["timeline", "Timeline", "pulse"],
  ["files", "Files", "directory"],
  ["changes", "Changes", "diff"],
  ["snapshots", "Snapshots", "camera"],
  ["approvals", "Approvals", "inbox"],
  ["proof", "Proof", "shield"],
];
const KEYS = [
  ["1 … 6", "Go to a page of the workspace"],
  ["w", "Go to the workspaces"],
  ["j, k", "Move to the next or the previous row"],
  ["Enter", "Open it"],
  ["/", "Filter or search"],
  ["← →", "Move along the activity chart"],
  ["Esc", "Close the decision tree, or leave a field"],
  ["?", "Show these keys"],
];

export function showKeys() {
  const rows = KEYS.map(([key, job]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, job)]);
  openDialog("Keyboard", h("dl.facts", {}, rows));
}

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
}

/** Choosing the system's theme goes back to following it. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  localStorage.setItem("theme", localStorage.getItem("theme") === other ? "" : other);
  restoreTheme();
}

/**
 * @param {Route} route
 * @param {Verdict | null | undefined} verdict
 */
function chainStatus(route, verdict) {
  const [tone, symbol, title, detail] = !verdict
    ? ["grey", "shield", "Checking the chain", "…"]
    : verdict.ok
      ? ["green", "shield", "Chain verified", count(verdict.events, "event")]
      : ["red", "warning", "Chain broken", `at event ${verdict.first_bad_seq ?? "?"}`];
  const words = h("span", {}, h("b", {}, title), h("small", {}, detail));
  return h(`a.chain.${tone}`, { id: "chain", href: link(route, "proof") }, icon(symbol), words);
}

/**
 * @param {Route} route
 * @param {{about?: Workspace, pending?: number, chain?: Answers["verify"], isLive: boolean}} known
 */
export function sidebar(route, { about, pending, chain, isLive }) {
  /** @type {(href: string, isHere: boolean, ...label: Child[]) => Node} */
  const item = (href, isHere, ...label) =>
    h("a.item", { href, "aria-current": isHere && "page" }, label);
  const tabs = TABS.map(([tab, title, symbol]) => {
    const waiting = tab === "approvals" && !!pending && badge("amber", pending);
    return item(link(route, tab), route.tab === tab, icon(symbol), title, waiting);
  });
  const name =
    about && h("div.which", {}, h("b", { title: about.id }, about.name), stateBadge(about));
  const theme = action("button.plain", "theme", icon("contrast"), switchTheme);
  const keys = action("button.plain", "keys", icon("keys"), showKeys);
  [theme.title, keys.title] = ["Switch between light and dark", "Keyboard"];
  const live = h(`span.live.${isLive ? "green" : "red"}`, {}, isLive ? "Live" : "Disconnected");
  return [
    h("div.brand", {}, h("img", { src: "/icon.svg", alt: "" }), "wardfs"),
    item("#/", !route.workspace, icon("grid"), "Workspaces"),
    about && [name, tabs],
    h("footer", {}, about && chainStatus(route, chain?.verdict), h("div", {}, live, theme, keys)),
  ];
}
