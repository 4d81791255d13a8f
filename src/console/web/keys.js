// Shortcuts. Everything is also a link, a button or a field, which Tab reaches.

import { region } from "./dom.js";
import { dialog } from "./parts.js";
import { currentRoute, go, link, relink } from "./route.js";
import { showKeys, TABS } from "./shell.js";

/** @param {number} by */
function moveAmongRows(by) {
  const page = region("page");
  const rows = /** @type {HTMLElement[]} */ ([...page.querySelectorAll(".row")]);
  const focused = rows.findIndex((row) => row === document.activeElement);
  const from = focused >= 0 ? focused : rows.findIndex((row) => row.ariaCurrent);
  rows[from < 0 ? 0 : from + by]?.focus();
}

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  const route = currentRoute();
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) {
    return;
  } else if (target instanceof Element && target.matches("input, select, textarea")) {
    if (key === "Escape") {
      region("page").focus();
    }
    return;
  }
  const [tab] = TABS[Number(key) - 1] ?? [];
  /** @type {Record<string, () => void>} */
  const shortcuts = {
    j: () => moveAmongRows(1),
    k: () => moveAmongRows(-1),
    w: () => go("#/"),
    "/": () => region("page").querySelector("input")?.focus(),
    "?": showKeys,
    Escape: () => go(relink(route)),
  };
  const act = tab && route.workspace ? () => go(link(route, tab)) : shortcuts[key];
  if (act) {
    event.preventDefault();
    act();
  }
}
