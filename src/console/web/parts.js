// What several pages are made of.

import { fill, h, icon, region } from "./dom.js";
import { capital, moment, pathText } from "./format.js";
import { go, relink } from "./route.js";

const TOAST_MS = 12_000;
const MOST_CHOICES = 300;

/** The icon and the colour of each type of event that has its own. */
const LOOKS = /** @type {Record<string, [string, string]>} */ ({
  prompt: ["speech", "violet"],
  plan: ["list", "blue"],
  model_call: ["spark", "grey"],
  tool_call: ["terminal", "teal"],
  tool_result: ["check", "teal"],
  correction: ["pencil", "amber"],
  task_start: ["flag", "grey"],
  task_end: ["flag", "grey"],
  snapshot: ["camera", "blue"],
  rollback: ["back", "amber"],
  undo: ["back", "amber"],
  approve: ["check", "green"],
  deny: ["ban", "red"],
  open: ["file", "grey"],
  list: ["directory", "grey"],
  create: ["pencil", "amber"],
  write: ["pencil", "amber"],
  rename: ["pencil", "amber"],
  unlink: ["close", "amber"],
});
const STATUS_TONES = { added: "green", deleted: "red", modified: "amber", renamed: "blue" };

/** @param {{type: string, outcome: string}} event */
export function marker({ type, outcome }) {
  const look = Object.hasOwn(LOOKS, type) ? LOOKS[type] : undefined;
  const [name, tone] = outcome === "ok" ? (look ?? ["dot", "grey"]) : ["ban", "red"];
  return h(`span.marker.${tone}`, {}, icon(name));
}

/** @param {Line} line */
export function titleOf({ type, tool }) {
  return (type === "tool_call" && tool) || capital(type.replaceAll("_", " "));
}

/**
 * @param {string} tone
 * @param {Child[]} words
 */
export const badge = (tone, ...words) => h(`span.badge.${tone}`, {}, words);

/** @param {Workspace} workspace */
export function stateBadge({ state, mounts }) {
  const tone = { active: "green", archived: "blue", destroyed: "grey" }[state];
  return badge(tone, state === "active" && mounts.length ? "Mounted" : capital(state));
}

/** @param {Change} change */
export function changeLabel({ status, path }) {
  return [badge(STATUS_TONES[status], capital(status)), h("code", {}, pathText(path))];
}

/**
 * @param {Child} title
 * @param {Child[]} actions
 */
export function heading(title, ...actions) {
  return h("header.heading", {}, h("h1", {}, title), h("div.actions", {}, actions));
}

/**
 * @param {string} symbol
 * @param {string} title
 * @param {Child[]} words
 */
export function empty(symbol, title, ...words) {
  return h("div.card.empty", {}, icon(symbol), h("h2", {}, title), h("p", {}, words));
}

/** @param {unknown} error */
const messageOf = (error) => capital(error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export function problem(error) {
  return h("p.notice.red", { role: "alert" }, icon("warning"), messageOf(error));
}

/** @param {Child[]} words */
export const notice = (...words) => h("p.notice.blue", {}, h("span", {}, words));

/**
 * @param {string[]} headings
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const head = headings.map((text) => h("th", { scope: "col" }, text));
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return h("div.card", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * Opens an event's decision tree beside the page.
 * @param {Route} route
 * @param {number} seq
 * @param {string} classes
 * @param {Child[]} children
 */
export function eventLink(route, seq, classes, ...children) {
  return h(`a${classes}`, { href: relink(route, { event: seq }), "data-seq": seq }, children);
}

/**
 * @param {Route} route
 * @param {string} name of the parameter
 * @param {number | null} next its value for the next page
 * @param {[string, string]} [words]
 */
export function pager(route, name, next, [first, onward] = ["First page", "Next page"]) {
  /** @type {(id: string, to: number | null, text: string) => Node} */
  const turn = (id, to, text) => h("a.button", { id, href: relink(route, { [name]: to }) }, text);
  const links = [
    route.params[name] && turn("first", null, first),
    next && turn("next", next, onward),
  ];
  return h("div.pager", {}, links);
}

/**
 * @param {Route} route
 * @param {string} name of the parameter
 * @param {[string, Child][]} choices
 */
export function segments(route, name, choices) {
  const links = choices.map(([value, label]) => {
    const href = relink(route, { [name]: value, skip: null, before: null });
    const isChosen = (route.params[name] ?? "") === value;
    return h("a", { id: `${name}-${value}`, href, "aria-current": isChosen && "true" }, label);
  });
  return h("div.segments", {}, links);
}

/**
 * Chooses a state of the workspace for one parameter.
 * @param {Route} route
 * @param {{name: string, label: string, chosen: string}} field
 * @param {Snapshot[]} snapshots
 */
export function statePicker(route, { name, label, chosen }, snapshots) {
  const choices = new Map([
    ["now", "Now"],
    ["base", "Base"],
  ]);
  const listed = snapshots.filter((it, index) => index < MOST_CHOICES || it.id === chosen);
  listed.forEach((it) => choices.set(it.id, `${it.label ?? it.id} · ${moment(it.ts)}`));
  choices.set(chosen, choices.get(chosen) ?? chosen);
  const options = [...choices].map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text),
  );
  /** @param {Event} event */
  const onchange = ({ target }) => {
    const { value } = /** @type {HTMLSelectElement} */ (target);
    go(relink(route, { [name]: value, skip: null, content: null }));
  };
  return h("label.inline", {}, label, h("select", { id: name, onchange }, options));
}

/**
 * The REF of a picker's choice. Asking the daemon for the present would seal open files.
 * @param {View} view
 * @param {string} chosen
 */
export const reference = (view, chosen) => (chosen === "now" ? `@${view.about.head_seq}` : chosen);

let toastTimer = 0;

/** @param {Child[]} children */
export function toast(...children) {
  fill(region("toast"), children);
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => fill(region("toast")), TOAST_MS);
}

/**
 * A button that acts once at a time, and says so if it fails.
 * @param {string} selector
 * @param {string} id
 * @param {Child} label
 * @param {() => unknown} act
 */
export function action(selector, id, label, act) {
  let isActing = false;
  const onclick = async () => {
    if (isActing) {
      return;
    }
    isActing = true;
    try {
      await act();
    } catch (error) {
      closeDialog();
      toast(icon("warning"), messageOf(error));
    }
    isActing = false;
  };
  return h(selector, { id, type: "button", onclick }, label);
}

export const dialog = /** @type {HTMLDialogElement} */ (region("dialog"));

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child[]} buttons after the one that closes it, which has the focus
 */
export function openDialog(title, body, ...buttons) {
  const close = action("button", "close-dialog", buttons.length ? "Cancel" : "Close", closeDialog);
  dialog.replaceChildren(h("h2", { id: "dialog-title" }, title), h("div", {}, body));
  dialog.append(h("div.actions", {}, close, buttons));
  dialog.showModal();
  close.focus();
}

export function closeDialog() {
  dialog.close();
}

/**
 * @param {string} name
 * @param {string} text
 */
export function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
