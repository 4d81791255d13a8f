// The only way that text enters a page. It never becomes markup.

import { visible } from "./format.js";

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Props */

/**
 * @param {Child[]} children
 * @returns {Node[]}
 */
function nodes(children) {
  return children.flatMap((child) => {
    if (Array.isArray(child)) {
      return nodes(child);
    } else if (child instanceof Node) {
      return [child];
    }
    return child || child === 0 ? [new Text(visible(String(child)))] : [];
  });
}

/**
 * An element: `h("a.row.dim", { href }, "text")`. A prop `onclick` is a listener.
 * @param {string} selector
 * @param {Props} [props]
 * @param {Child[]} children
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), value);
    } else if (value !== undefined && value !== false) {
      const text = value === true ? "" : String(value);
      element.setAttribute(name, name === "title" ? visible(text) : text);
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {string} id of an element of index.html */
export const region = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces an element's contents, and leaves the keyboard where it was.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const fresh = h("div", {}, children);
  for (const old of parent.querySelectorAll("details[id]")) {
    fresh
      .querySelector(`#${CSS.escape(old.id)}`)
      ?.toggleAttribute("open", old.hasAttribute("open"));
  }
  const [olds, news] = [[...parent.childNodes], [...fresh.childNodes]];
  if (olds.length === news.length && news.every((node, i) => node.isEqualNode(olds[i] ?? null))) {
    return;
  }
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...news);
  if (focused && focused !== parent) {
    const name = focused.id ? "id" : "href";
    const twin = parent.querySelector(
      `[${name}="${CSS.escape(focused.getAttribute(name) ?? "")}"]`,
    );
    (twin instanceof HTMLElement ? twin : parent).focus({ preventScroll: true });
    if (twin instanceof HTMLInputElement && focused instanceof HTMLInputElement) {
      twin.setSelectionRange(focused.selectionStart, focused.selectionEnd);
    }
  }
}

/** Strokes on a grid of 24. */
const ICONS = /** @type {Record<string, string>} */ ({
  grid: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z",
  pulse: "M3 12h4l3-8 4 16 3-8h4",
  directory: "M3 6h6l2 2h10v11H3z",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  symlink: "M5 19v-4a5 5 0 0 1 5-5h9M15 6l4 4-4 4",
  diff: "M12 4v10M7 9h10M7 19h10",
  camera: "M3 8h4l2-3h6l2 3h4v11H3zM12 10a3 3 0 1 0 .01 0",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  shield: "M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM9 12l2 2 4-4",
  warning: "M12 4l10 16H2zM12 10v4M12 17v.1",
  speech: "M4 5h16v11H10l-4 4v-4H4z",
  list: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  spark: "M12 4l2 6 6 2-6 2-2 6-2-6-6-2 6-2z",
  terminal: "M5 7l5 5-5 5M13 17h6",
  flag: "M6 21V4h12l-3 4 3 4H6",
  check: "M5 13l4 4 10-10",
  ban: "M12 4a8 8 0 1 0 .01 0M6.5 6.5l11 11",
  back: "M9 5l-4 4 4 4M5 9h9a5 5 0 0 1 0 10h-3",
  pencil: "M4 20l1-5L16 4l4 4L9 19z",
  close: "M6 6l12 12M18 6L6 18",
  contrast: "M12 4a8 8 0 1 0 .01 0M12 4v16M12 8h6M12 12h8M12 16h6",
  keys: "M3 7h18v11H3zM7 11h.1M12 11h.1M17 11h.1M8 15h8",
  dot: "M12 9a3 3 0 1 0 .01 0",
});

/** @param {string} name */
export function icon(name) {
  const space = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(space, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(space, "path")).setAttribute("d", ICONS[name] ?? "");
  return svg;
}
