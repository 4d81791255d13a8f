//! The console's pages, as they are in `web/`. They hold no data, so they need no token.

macro_rules! embed {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("web/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = embed![
    "index.html", "icon.svg", "base.css", "pages.css",
    "main.js", "api.js", "dom.js", "format.js", "keys.js", "parts.js", "route.js", "shell.js",
    "approvals.js", "changes.js", "chart.js", "files.js", "filters.js", "inspector.js", "proof.js",
    "snapshots.js", "timeline.js", "workspaces.js",
];

/// Its content type and its text.
pub fn find(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((content_type, text))
}
