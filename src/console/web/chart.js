// Events over time. A bar narrows the timeline to its stretch.

import { h } from "./dom.js";
import { count, duration, moment } from "./format.js";
import { relink } from "./route.js";

/** @param {Event} event */
function moveAlong(event) {
  const { key, target, currentTarget } = /** @type {KeyboardEvent} */ (event);
  const bars = [.../** @type {Element} */ (currentTarget).querySelectorAll("a")];
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by) {
    bars[bars.findIndex((bar) => bar === target) + by]?.focus();
  }
}

/**
 * @param {Route} route
 * @param {Answers["activity"]} activity
 */
export function chart(route, { bars, ended }) {
  const began = bars[0]?.ts;
  if (!began || !ended) {
    return null;
  }
  const most = Math.max(...bars.map((bar) => bar.events));
  const columns = bars.map(({ ts, first_seq, events, trouble }, index) => {
    if (!events) {
      return h("span");
    }
    const since = first_seq > 1 ? `@${first_seq - 1}` : null;
    const href = relink(route, { since, until: `@${first_seq + events - 1}`, before: null });
    const title = `${moment(ts)}: ${count(events, "event")}${trouble ? ", not all ok" : ""}`;
    const bar = h(trouble ? "i.trouble" : "i");
    // On a linear scale, one build would flatten everything else.
    bar.style.height = `${Math.round(100 * Math.sqrt(events / most))}%`;
    return h("a", { href, title, tabindex: index ? -1 : 0 }, bar);
  });
  const total = bars.reduce((sum, bar) => sum + bar.events, 0);
  const span = `${count(total, "event")} in ${duration(began, ended)}`;
  const legend = h("span.legend", {}, "Has a refusal or a failure");
  return h(
    "figure.card.chart",
    {},
    h("figcaption", {}, h("b", {}, "Activity"), h("span.dim", {}, span), legend),
    h("div.bars", { onkeydown: moveAlong }, columns),
    h("div.axis", {}, h("span", {}, moment(began)), h("span", {}, moment(ended))),
  );
}
