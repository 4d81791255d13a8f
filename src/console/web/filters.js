// A row of fields whose values are parameters of the page's address.

import { fill, h } from "./dom.js";
import { go, relink } from "./route.js";

/** @typedef {{name: string, label: string, hint: string, offers?: () => Promise<string[]>}} Field */

/**
 * @param {Route} route
 * @param {Field} field
 */
function input(route, { name, label, hint, offers }) {
  const list = h("datalist", { id: `${name}-offers` });
  const onfocus = async () => {
    const values = (await offers?.().catch(() => [])) ?? [];
    fill(list, ...values.map((value) => h("option", { value })));
  };
  const value = route.params[name] ?? "";
  const props = { id: name, name, value, placeholder: hint, list: offers && list.id, onfocus };
  const field = h("input", { ...props, autocomplete: "off", spellcheck: "false" });
  return [h("label", {}, h("span", {}, label), field), list];
}

/**
 * @param {Route} route
 * @param {Field[]} fields
 */
export function filterForm(route, fields) {
  /** @type {(values: (name: string) => string) => string} */
  const address = (values) => {
    const changes = Object.fromEntries(fields.map(({ name }) => [name, values(name)]));
    return relink(route, { ...changes, before: null, skip: null });
  };
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = new FormData(/** @type {HTMLFormElement} */ (event.target));
    go(address((name) => String(values.get(name))));
  };
  const isFiltered = fields.some(({ name }) => route.params[name]);
  return h(
    "form.filters",
    { role: "search", onsubmit },
    fields.map((field) => input(route, field)),
    h("button", { id: "apply" }, "Apply"),
    isFiltered && h("a.button.plain", { href: address(() => "") }, "Clear"),
  );
}
