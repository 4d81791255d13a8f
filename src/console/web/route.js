// Every page has an address: `#/WORKSPACE/TAB?PARAMS`.

/** @typedef {Record<string, string | number | null | undefined>} Params */

/** @returns {Route} */
export function currentRoute() {
  const [page = "", query] = location.hash.split("?");
  const [, workspace = "", tab] = page.split("/");
  const params = Object.fromEntries(new URLSearchParams(query));
  return { workspace, tab: tab || "timeline", params };
}

/**
 * Another page of the workspace.
 * @param {{workspace: string}} route
 * @param {string} tab
 * @param {Params} [params] the empty ones are left out
 */
export function link({ workspace }, tab, params = {}) {
  const given = Object.entries(params).filter(([, value]) => value);
  const query = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  return `#/${workspace && `${workspace}/${tab}`}${query && `?${query}`}`;
}

/**
 * This page, with some parameters changed and no event open unless they name one.
 * @param {Route} route
 * @param {Params} [changes]
 */
export function relink(route, changes = {}) {
  return link(route, route.tab, { ...route.params, event: null, ...changes });
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}
