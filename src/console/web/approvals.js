// The changes that an `ask` rule refused, and the decisions on them.

import { h, icon } from "./dom.js";
import { moment, pathText } from "./format.js";
import { action, badge, empty, eventLink, heading, toast } from "./parts.js";

const STATUS_WORDS = {
  pending: "Waiting",
  once: "Approved once",
  always: "Always approved",
  denied: "Denied",
};

/**
 * @param {View} view
 * @param {Approval} approval
 */
function card(view, { id, ts, agent, operation, path, to, rule, command, status, decided_by }) {
  /** @type {(style: string, label: string, name: "approve" | "deny", always?: boolean) => Node} */
  const decide = (style, label, name, always = false) =>
    action(`button${style}`, `${name}-${id}-${always}`, label, async () => {
      const decided = await view.call(name, { id, always });
      toast(icon("check"), `${STATUS_WORDS[decided.status]}: ${pathText(path)}`);
      await view.refresh();
    });
  const isPending = status === "pending";
  const paths = [path, to].flatMap((it) => (it ? pathText(it) : [])).join(" → ");
  return h(
    "li.card.approval",
    {},
    h(
      "div",
      {},
      h("h2", {}, badge(isPending ? "amber" : "green", STATUS_WORDS[status]), h("code", {}, paths)),
      h(
        "p",
        {},
        h("b", {}, agent),
        ` tried to ${operation} it`,
        command && [" with ", h("code", {}, command)],
      ),
      h(
        "p.dim",
        {},
        [moment(ts), rule, decided_by && `decided by ${decided_by}`].filter(Boolean).join(" · "),
      ),
    ),
    h(
      "div.actions",
      {},
      eventLink(view, Number(id.slice(1)), ".row.button.plain", "Why?"),
      decide("", isPending ? "Deny" : "Withdraw", "deny"),
      isPending && [
        decide("", "Always", "approve", true),
        decide(".primary", "Approve once", "approve"),
      ],
    ),
  );
}

/** @param {View} view */
export async function approvalsPage(view) {
  const all = await view.call("approvals", { all: true });
  const sorted = all.toSorted((a, b) => +(b.status === "pending") - +(a.status === "pending"));
  const rule = ["A change under an ", h("code", {}, "ask"), " rule waits here."];
  return [
    heading("Approvals"),
    all.length
      ? h("ul.stack", {}, ...sorted.map((approval) => card(view, approval)))
      : empty("inbox", "Nothing is waiting", rule),
  ];
}
