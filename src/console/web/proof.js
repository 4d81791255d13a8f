// Whether anyone has touched the record.

import { fill, h, icon } from "./dom.js";
import { capital, count, moment, number } from "./format.js";
import { action, download, heading, problem } from "./parts.js";

/**
 * @param {Verdict} verdict
 * @param {string} title for a chain that holds
 */
function banner({ ok, events, first_bad_seq, reason }, title) {
  const place = first_bad_seq === null ? "" : ` at event ${first_bad_seq}`;
  const words = ok
    ? `All ${count(events, "event")} match their hashes.`
    : `${capital(reason ?? "")}.`;
  return h(
    `div.verdict.${ok ? "green" : "red"}`,
    {},
    icon(ok ? "shield" : "warning"),
    h("div", {}, h("h2", {}, ok ? title : `The chain is broken${place}`), h("p", {}, words)),
  );
}

/**
 * @param {Verdict} verdict
 * @param {string} checked
 */
function details({ events, signed_seq, unsigned_tail, keys }, checked) {
  const tail = "Signed at the next end of a task, unmount, archive or destroy";
  /** @type {[string, Child][]} */
  const facts = [
    ["Signed", signed_seq ? `Up to event ${number(signed_seq)}` : "Nothing yet"],
    ["Unsigned tail", unsigned_tail ? `${count(unsigned_tail, "event")}. ${tail}.` : "None"],
    ["Keys", keys.length ? keys.map((key) => h("code.under", {}, key)) : "None"],
    ["Checked", moment(checked)],
  ];
  return h(
    "div.card.padded",
    {},
    h("progress", { value: signed_seq ?? 0, max: events || 1, "aria-label": "Signed events" }),
    h("dl.facts", {}, ...facts.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
  );
}

/** @param {View} view */
function outsideCheck(view) {
  const props = { id: "outside", rows: 5, "aria-label": "A checkpoint", spellcheck: "false" };
  const field = /** @type {HTMLTextAreaElement} */ (
    h("textarea", { ...props, placeholder: "Paste a checkpoint" })
  );
  const result = h("div", { id: "outside-verdict", role: "status" });
  const compare = action("button.primary", "compare", "Check against it", async () => {
    const checkpoint = field.value;
    fill(result, h("p.dim", {}, "Checking…"));
    try {
      // The server holds each call back a little while it is checking.
      let status = await view.call("verify", { checkpoint, again: true });
      while (status.checking) {
        status = await view.call("verify", { checkpoint });
      }
      fill(result, status.verdict && banner(status.verdict, "The record still holds that head"));
    } catch (error) {
      fill(result, problem(error));
    }
  });
  const save = action("button", "save", "Download a checkpoint", async () => {
    download(`${view.about.name}-checkpoint.txt`, await view.call("checkpoint"));
  });
  return h(
    "section.card.padded.stack",
    {},
    h("h2", {}, "Outside checkpoint"),
    h(
      "p.dim",
      {},
      "A store cannot show by itself that an older copy of it was put back. ",
      "Keep a signed head elsewhere, and check against it later.",
    ),
    field,
    h("div.actions", {}, save, compare),
    result,
  );
}

/** @param {View} view */
export async function proofPage(view) {
  const { verdict, checked, checking } = await view.call("verify");
  const again = action("button", "again", checking ? "Checking…" : "Check again", async () => {
    await view.call("verify", { again: true });
    await view.refresh();
  });
  return [
    heading("Proof", again),
    verdict
      ? banner(verdict, "The chain is intact")
      : h("div.verdict.grey", {}, icon("shield"), h("h2", {}, "Checking every event…")),
    verdict?.ok && checked && details(verdict, checked),
    outsideCheck(view),
  ];
}
