// What the server answers (see ../routes.rs), and what a page is given.

type Phase = "active" | "archived" | "destroyed";
type Child = Node | string | number | false | null | undefined | Child[];

interface Workspace {
  name: string;
  id: string;
  state: Phase;
  root: string | null;
  created: string;
  updated: string;
  head_seq: number;
  mounts: { path: string; agent: string }[];
}

interface Route {
  /** An id, or empty for the list of workspaces. */
  workspace: string;
  tab: string;
  params: Record<string, string>;
}

interface View extends Route {
  about: Workspace;
  call: <Name extends keyof Answers>(name: Name, ask?: object) => Promise<Answers[Name]>;
  refresh: () => Promise<void>;
}

interface Line {
  seq: number;
  ts: string;
  type: string;
  outcome: "ok" | "denied" | "failed";
  agent: string;
  task_id: string | null;
  step: number | null;
  tool: string | null;
  text: string;
  corrected: string[];
  inferred: boolean;
  tokens: number;
  cost: number;
}

interface Fold {
  first_seq: number;
  last_seq: number;
  ts: string;
  agent: string;
  folded: Record<string, number>;
  paths: string[];
}

interface Row {
  line: Line | null;
  result: Line | null;
  files: Fold[];
  troubles: Line[];
  trouble_count: number;
  passed: [number, number] | null;
}

interface Snapshot {
  id: string;
  seq: number;
  label: string | null;
  ts: string;
  cause: string;
  pinned: boolean;
  kept: string;
}

interface Author {
  workspace: string;
  seq: number;
  ts: string;
  type: string;
  step: number | null;
  agent: string;
  by_user: boolean;
  command: string | null;
}

interface Change {
  path: string;
  status: "added" | "deleted" | "modified" | "renamed";
}

interface FileDiff extends Change {
  old_path?: string;
  old_mode: string | null;
  new_mode: string | null;
  lines: { added: number; removed: number } | null;
  unconfined: boolean;
  patch: string;
  cut: boolean;
}

interface Approval {
  id: string;
  ts: string;
  agent: string;
  operation: string;
  path: string;
  to: string | null;
  rule: string;
  command: string | null;
  status: "pending" | "once" | "always" | "denied";
  decided_by: string | null;
}

interface Verdict {
  ok: boolean;
  events: number;
  first_bad_seq: number | null;
  reason: string | null;
  signed_seq: number | null;
  unsigned_tail: number;
  keys: string[];
}

interface Answers {
  workspaces: { workspaces: Workspace[]; counts: Record<Phase, number>; next: number | null };
  describe: Workspace;
  timeline: { rows: Row[]; older: number | null; damage: string | null };
  activity: {
    bars: { ts: string; first_seq: number; events: number; trouble: boolean }[];
    ended: string | null;
  };
  names: { tasks: string[]; tools: string[] };
  trace: {
    event: Line;
    raw: { actor: { command: string | null; pid: number }; hash: string };
    chain: Line[];
    result: Line | null;
    children: Line[];
    children_cut: boolean;
    also_open: Line[];
    told: Line[];
    reads: {
      seq: number;
      path: string;
      content: string | null;
      at: number | null;
      step: number | null;
    }[];
    reads_cut: boolean;
  };
  report: string;
  snapshots: Snapshot[];
  show: {
    kind: "file" | "directory" | "symlink" | "special";
    whole: { size: number; content: string | null } | null;
    entries: { name: string; kind: string }[];
    text: string | null;
  };
  blame: {
    lines?: { lines: { text: string; source: number }[]; sources: Author[][] };
    writes?: { why: string; writes: Author[] };
  };
  diff: {
    files: FileDiff[];
    summary: {
      ignored: number;
      excluded: number;
      repositories: { path: string; commits: { id: string; subject: string }[] }[];
    } | null;
  };
  rollback: { undo: string | null; changes: Change[]; total: number };
  approvals: Approval[];
  approve: Approval;
  deny: Approval;
  verify: { checking: boolean; verdict: Verdict | null; checked: string | null };
  checkpoint: string;
}
