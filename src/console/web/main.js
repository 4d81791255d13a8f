// Draws the page that the address names, and draws it again when its workspace changes.

import { call, takeToken } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { changesPage } from "./changes.js";
import { fill, h, region } from "./dom.js";
import { filesPage } from "./files.js";
import { capital } from "./format.js";
import { closeButton, decisionTree } from "./inspector.js";
import { onKey } from "./keys.js";
import { closeDialog, dialog, empty, heading, problem } from "./parts.js";
import { proofPage } from "./proof.js";
import { currentRoute, relink } from "./route.js";
import { restoreTheme, sidebar } from "./shell.js";
import { snapshotsPage } from "./snapshots.js";
import { timelinePage } from "./timeline.js";
import { listWorkspaces, workspacesPage } from "./workspaces.js";

const POLL_MS = 1000;
/** A record can be altered without any news of it. */
const POLLS_BETWEEN_CHECKS = 10;
const POLLS_BETWEEN_LISTS = 3;
/** @type {Record<string, (view: View) => Promise<Child>>} */
const PAGES = {
  timeline: timelinePage,
  files: filesPage,
  changes: changesPage,
  snapshots: snapshotsPage,
  approvals: approvalsPage,
  proof: proofPage,
};
const NEED_FILES = ["changes", "snapshots", "approvals"];

const [page, inspector] = [region("page"), region("inspector")];
/** @type {Parameters<typeof sidebar>[1]} */
let known = { isLive: true };
/** @type {Route | undefined} */
let shown;
/** Counts drawings, so that a slow one never replaces a later one. */
let turn = 0;
/** The workspaces as they were last seen. */
let listed = "";

/**
 * @param {Route} route
 * @param {Workspace} about
 * @returns {View}
 */
function viewOf(route, about) {
  const target = { workspace: about.id };
  return { ...route, about, call: (name, ask) => call(name, { target, ...ask }), refresh: draw };
}

/** @param {View} view */
async function pageOf(view) {
  if (view.about.state === "destroyed" && NEED_FILES.includes(view.tab)) {
    const left = "Its timeline, its decision trees and its proof remain.";
    return [heading(capital(view.tab)), empty("ban", "This workspace was destroyed", left)];
  }
  return Object.hasOwn(PAGES, view.tab)
    ? PAGES[view.tab]?.(view)
    : empty("warning", "There is no such page");
}

/** @param {View} view */
async function updateStatus(view) {
  const asked = view.about.state === "destroyed" ? [] : view.call("approvals").catch(() => []);
  const [approvals, chain] = await Promise.all([asked, view.call("verify").catch(() => undefined)]);
  if (known.about?.id === view.about.id) {
    known = { ...known, pending: approvals.length, chain };
    fill(region("sidebar"), sidebar(currentRoute(), known));
  }
}

/** @param {boolean} [onlyTree] leaves the page as it is */
async function draw(onlyTree = false) {
  const [route, own] = [currentRoute(), ++turn];
  page.ariaBusy = "true";
  let view, body, tree;
  try {
    const target = { workspace: route.workspace };
    view = route.workspace ? viewOf(route, await call("describe", { target })) : undefined;
    [body, tree] = await Promise.all([
      onlyTree ? null : view ? pageOf(view) : workspacesPage(route),
      view && route.params.event && decisionTree(view).catch(problem),
    ]);
  } catch (error) {
    body = problem(error);
  }
  if (own !== turn) {
    return;
  }
  if (!onlyTree || body) {
    known = {
      ...(known.about?.id === view?.about.id ? known : { isLive: true }),
      about: view?.about,
    };
    fill(page, h("div.sheet", { "data-page": relink(route) }, body));
    fill(region("sidebar"), sidebar(route, known));
    document.title = view ? `${capital(route.tab)} · ${view.about.name} · wardfs` : "wardfs";
  }
  fill(inspector, tree && [closeButton(route), tree]);
  inspector.hidden = !tree;
  settle(route);
  page.ariaBusy = "false";
  if (view && !onlyTree) {
    await updateStatus(view);
  }
}

/**
 * Marks the open event, and puts the keyboard where the last move leads.
 * @param {Route} route
 */
function settle(route) {
  const [before, { event }] = [shown, route.params];
  const opener = page.querySelector("a[data-seq][aria-current]");
  for (const link of page.querySelectorAll("a[data-seq]")) {
    link.ariaCurrent = link.getAttribute("data-seq") === event ? "true" : null;
  }
  shown = route;
  if (before && relink(before) !== relink(route)) {
    page.scrollTo(0, 0);
    if (!page.contains(document.activeElement)) {
      page.focus();
    }
  } else if (before && before.params.event !== event) {
    inspector.scrollTo(0, 0);
    (event ? inspector : opener instanceof HTMLElement ? opener : page).focus();
  }
}

/** Drawing now would take something from under the user's hands. */
function isInUse() {
  const fields = /** @type {HTMLInputElement[]} */ ([...page.querySelectorAll("input, textarea")]);
  return (
    page.ariaBusy === "true" ||
    dialog.open ||
    document.activeElement instanceof HTMLSelectElement ||
    getSelection()?.isCollapsed === false ||
    fields.some((field) => field.value !== field.defaultValue)
  );
}

/** @param {number} polls */
async function lookForNews(polls) {
  const route = currentRoute();
  const target = { workspace: route.workspace };
  if (!route.workspace) {
    const isDue = polls % POLLS_BETWEEN_LISTS === 0 || !known.isLive;
    const news = isDue ? JSON.stringify(await listWorkspaces(route)) : listed;
    if (news !== listed && !isInUse()) {
      listed = news;
      await draw();
    }
    return;
  }
  const about = await call("describe", { target });
  const { verdict, checking } = known.chain ?? {};
  const isUnchecked = checking || (verdict?.ok && verdict.events !== about.head_seq);
  const isCheckDue = isUnchecked || polls % POLLS_BETWEEN_CHECKS === 0;
  const isNews = JSON.stringify(about) !== JSON.stringify(known.about) || !known.isLive;
  if (!isInUse() && (isNews || (isCheckDue && route.tab === "proof"))) {
    await draw();
  } else if (isCheckDue) {
    await updateStatus(viewOf(route, about));
  }
}

async function poll(polls = 1) {
  if (!document.hidden) {
    const isLive = await lookForNews(polls).then(
      () => true,
      () => false,
    );
    known = { ...known, isLive };
    fill(region("sidebar"), sidebar(currentRoute(), known));
  }
  setTimeout(() => poll(polls + 1), POLL_MS);
}

addEventListener("hashchange", () => {
  takeToken();
  closeDialog();
  const route = currentRoute();
  draw(!!shown && relink(shown) === relink(route) && shown.params.event !== route.params.event);
});
addEventListener("keydown", onKey);
region("skip").addEventListener("click", () => page.focus());
restoreTheme();
takeToken();
await draw();
setTimeout(poll, POLL_MS);
