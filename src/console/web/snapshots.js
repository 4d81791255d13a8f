// The states that are kept, and rolling back to one after a look at what that would change.

import { h, icon } from "./dom.js";
import { capital, count, moment, number } from "./format.js";
import { action, badge, changeLabel, closeDialog, empty, heading, notice } from "./parts.js";
import { openDialog, pager, segments, table, toast } from "./parts.js";
import { link } from "./route.js";

const A_PAGE = 100;

/**
 * @param {View} view
 * @param {string} to
 * @param {string} [name]
 * @param {Child} [warning]
 */
async function previewRollback(view, to, name = to, warning = null) {
  const dryRun = () => view.call("rollback", { to, dry_run: true });
  const preview = await dryRun();
  const { changes, total } = preview;
  if (!total) {
    return openDialog(`Roll back to ${name}`, "The files are already as they were then.");
  }
  const confirm = async () => {
    if (JSON.stringify(await dryRun()) !== JSON.stringify(preview)) {
      return previewRollback(
        view,
        to,
        name,
        notice("The workspace has changed. This is the new list."),
      );
    }
    const { undo, total } = await view.call("rollback", { to });
    closeDialog();
    const reverse =
      undo && action("button", "reverse", "Reverse…", () => previewRollback(view, undo));
    toast(icon("check"), `Rolled back ${count(total, "path")} to ${name}.`, reverse);
    return view.refresh();
  };
  const diff = link(view, "changes", { from: "now", to, ignored: "yes" });
  const items = changes.map((change) => h("li", {}, changeLabel(change)));
  const body = [
    warning,
    h(
      "p",
      {},
      `${count(total, "path")} would change, also under running agents. `,
      "A snapshot is taken first, so this can be reversed. ",
      h("a", { href: diff }, "See the lines"),
    ),
    h("ul.card.preview", {}, items),
    total > changes.length && h("p.dim", {}, `and ${number(total - changes.length)} more`),
  ];
  return openDialog(
    `Roll back to ${name}?`,
    body,
    action("button.danger", "confirm", "Roll back", confirm),
  );
}

/**
 * @param {View} view
 * @param {Snapshot} snapshot
 * @param {Snapshot | undefined} previous
 */
function row(view, { id, label, ts, pinned, kept }, previous) {
  const changes = link(view, "changes", { from: previous?.id ?? "@1", to: id });
  const rollBack = action("button", `back-${id}`, "Roll back…", () =>
    previewRollback(view, id, label ?? id),
  );
  return [
    [
      h("a.row.name", { href: link(view, "files", { at: id }) }, label ?? id),
      label && h("code.dim", {}, id),
      pinned && badge("blue", "Pinned"),
    ],
    h("span.dim", {}, moment(ts)),
    h("span.dim", {}, capital(kept)),
    h(
      "div.actions",
      {},
      h("a.button.plain", { href: changes }, "What it changed"),
      view.about.state === "active" && rollBack,
    ),
  ];
}

/** @param {View} view */
export async function snapshotsPage(view) {
  const all = (await view.call("snapshots")).filter((it) => it.label || !view.params.only);
  const skip = Number(view.params.skip ?? 0);
  const rows = all.slice(skip, skip + A_PAGE).map((it, i) => row(view, it, all[skip + i + 1]));
  const kinds = segments(view, "only", [
    ["", "All"],
    ["labelled", "Labelled"],
  ]);
  const revive = h("code", {}, `wardfs -w ${view.about.name} revive`);
  return [
    heading("Snapshots", kinds),
    view.about.state === "archived" && notice("It is archived. To roll back, run ", revive, "."),
    rows.length
      ? table(["Snapshot", "Taken", "Why it is kept", ""], rows)
      : empty("camera", "No snapshot yet", "Take one with ", h("code", {}, "wardfs snapshot"), "."),
    pager(view, "skip", skip + A_PAGE < all.length ? skip + A_PAGE : null),
  ];
}
