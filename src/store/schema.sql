-- Where replay of the journal begins: everything before it is in these tables.
CREATE TABLE checkpoint (segment INTEGER NOT NULL, offset INTEGER NOT NULL);
INSERT INTO checkpoint VALUES (0, 0);

CREATE TABLE workspaces (
    tree INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    root BLOB,
    config TEXT NOT NULL,
    created INTEGER NOT NULL,
    -- 0 until the import is whole.
    ready INTEGER NOT NULL DEFAULT 0,
    -- The chain's head and the next inode number.
    tip BLOB NOT NULL,
    -- Before this seq, only the states that something holds are whole.
    horizon INTEGER NOT NULL DEFAULT 0,
    -- The bytes superseded since next_horizon, up to which the next automatic collection reclaims.
    churn INTEGER NOT NULL DEFAULT 0,
    next_horizon INTEGER NOT NULL DEFAULT 0,
    -- What its capped parts took when it last left memory.
    usage BLOB,
    -- Of a fork: the state that it reads through to, and another that comparing with base needs.
    parent INTEGER,
    parent_seq INTEGER,
    parent_anchor INTEGER,
    parent_is_base INTEGER,
    -- Its contents are on tmpfs.
    in_memory INTEGER NOT NULL DEFAULT 0,
    -- 0 active, 1 archived, 2 destroyed, 3 purged but for what forks need; and since when.
    phase INTEGER NOT NULL DEFAULT 0,
    phase_since INTEGER NOT NULL DEFAULT 0,
    -- When upkeep next looks at it, and the last event that may have left versions to reclaim.
    due INTEGER,
    loose INTEGER
);
CREATE INDEX workspaces_by_due ON workspaces (due) WHERE due IS NOT NULL;
CREATE INDEX workspaces_by_phase ON workspaces (phase, ready);
CREATE INDEX workspaces_in_memory ON workspaces (phase) WHERE in_memory;
CREATE INDEX workspaces_unfinished ON workspaces (tree) WHERE NOT ready;
CREATE INDEX workspaces_by_parent ON workspaces (parent, parent_seq, parent_anchor)
    WHERE parent IS NOT NULL;
CREATE INDEX workspaces_by_name ON workspaces (name);
CREATE INDEX workspaces_by_root ON workspaces (root);

-- A version is in force from its seq until the next version of the same key.
-- A workspace's base is the tree whose number is 2^31 higher.
CREATE TABLE inodes (
    tree INTEGER NOT NULL, ino INTEGER NOT NULL, seq INTEGER NOT NULL, inode BLOB NOT NULL,
    PRIMARY KEY (tree, ino, seq)
) WITHOUT ROWID;
CREATE INDEX inodes_by_seq ON inodes (tree, seq) WHERE seq > 1;

-- A null ino says that the name is gone.
CREATE TABLE entries (
    tree INTEGER NOT NULL, dir INTEGER NOT NULL, name BLOB NOT NULL, seq INTEGER NOT NULL,
    ino INTEGER,
    PRIMARY KEY (tree, dir, name, seq)
) WITHOUT ROWID;
CREATE INDEX entries_by_ino ON entries (tree, ino) WHERE ino IS NOT NULL;

CREATE TABLE snapshots (
    tree INTEGER NOT NULL, seq INTEGER NOT NULL, snapshot BLOB NOT NULL,
    PRIMARY KEY (tree, seq)
) WITHOUT ROWID;

-- Files with writes that no event has sealed yet.
CREATE TABLE unsealed (
    tree INTEGER NOT NULL, ino INTEGER NOT NULL, file BLOB NOT NULL,
    PRIMARY KEY (tree, ino)
) WITHOUT ROWID;

CREATE TABLE chunks (
    digest BLOB PRIMARY KEY, pack INTEGER NOT NULL, offset INTEGER NOT NULL,
    length INTEGER NOT NULL, crc INTEGER NOT NULL, encoding INTEGER NOT NULL,
    -- By versions, unsealed files, facts and branches.
    uses INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX chunks_by_place ON chunks (pack, offset, length);
CREATE INDEX chunks_unused ON chunks (digest) WHERE uses = 0;

-- The uses of a chunk as a branch. An open one counts as a use of its own bytes and its children.
CREATE TABLE branches (
    digest BLOB NOT NULL, level INTEGER NOT NULL, uses INTEGER NOT NULL, is_open INTEGER NOT NULL,
    PRIMARY KEY (digest, level)
) WITHOUT ROWID;
CREATE INDEX branches_unused ON branches (digest) WHERE uses = 0;

-- What is yet to be wiped: where chunks have been, and each pack from `until` on.
CREATE TABLE freed (pack INTEGER NOT NULL, offset INTEGER NOT NULL, length INTEGER NOT NULL);
CREATE TABLE swept (pack INTEGER PRIMARY KEY, until INTEGER NOT NULL);

-- What a workspace knows besides its files, as JSON. Contents are those that the value holds.
CREATE TABLE facts (
    tree INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL,
    value TEXT NOT NULL, contents BLOB,
    PRIMARY KEY (tree, kind, key)
);
CREATE INDEX facts_by_kind ON facts (kind, tree);
CREATE INDEX facts_with_contents ON facts (tree) WHERE contents IS NOT NULL;

-- A cache: the directories of a root that matched one edition of base, with their fingerprints.
CREATE TABLE scans (tree INTEGER PRIMARY KEY, scan BLOB NOT NULL);
