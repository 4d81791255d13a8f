CREATE TABLE workspace (id TEXT, name TEXT);

CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT);

CREATE TABLE events (
  seq     INTEGER PRIMARY KEY,
  ts      INTEGER, -- microseconds since 1970
  type    INTEGER, -- in texts
  outcome INTEGER, -- 0 ok, 1 denied, 2 failed
  origin  INTEGER, -- in texts: JSON with actor, task_id, step and parent_event_id
  dir     INTEGER, -- in texts: the path before its last slash
  name    TEXT,
  to_dir  INTEGER, -- in texts
  to_name TEXT,
  bytes   INTEGER,
  content BLOB,    -- a sha256 id, or a chunks id followed by a zero byte
  more    INTEGER, -- in texts: the rest of the payload, or [that, metadata], or "a file's hash"
  hash    BLOB
);

CREATE TABLE blocks (first_seq INTEGER PRIMARY KEY, bloom BLOB);

CREATE VIEW log AS SELECT
  seq,
  strftime('%Y-%m-%dT%H:%M:%S', ts / 1000000, 'unixepoch') || printf('.%06dZ', ts % 1000000) AS ts,
  t.text AS type,
  CASE outcome WHEN 0 THEN 'ok' WHEN 1 THEN 'denied' WHEN 2 THEN 'failed' END AS outcome,
  coalesce(d.text || '/', '') || name AS path,
  coalesce(td.text || '/', '') || to_name AS to_path,
  bytes,
  CASE length(content) WHEN 32 THEN 'sha256:' WHEN 33 THEN 'chunks:' END
    || lower(hex(substr(content, 1, 32))) AS content,
  CASE json_type(m.text) WHEN 'object' THEN m.text WHEN 'array' THEN json_extract(m.text, '$[0]') END
    AS more,
  json_extract(m.text, '$[1]') AS metadata,
  CASE json_type(m.text) WHEN 'text' THEN json_extract(m.text, '$') END AS payload_file,
  json_extract(o.text, '$.actor.agent') AS agent,
  json_extract(o.text, '$.actor.pid') AS pid,
  json_extract(o.text, '$.actor.uid') AS uid,
  json_extract(o.text, '$.actor.exe') AS exe,
  json_extract(o.text, '$.actor.command') AS command,
  json_extract(o.text, '$.task_id') AS task_id,
  json_extract(o.text, '$.step') AS step,
  json_extract(o.text, '$.parent_event_id') AS parent_event_id,
  lower(hex(hash)) AS hash
FROM events
LEFT JOIN texts t ON t.id = events.type
LEFT JOIN texts o ON o.id = origin
LEFT JOIN texts d ON d.id = dir
LEFT JOIN texts td ON td.id = to_dir
LEFT JOIN texts m ON m.id = events.more;
