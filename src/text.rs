//! Small pieces of wording that messages and reports share.

/// `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// At most so many characters, and an ellipsis if there were more.
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices()
        .nth(most)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Like [`clip`], for a bound in bytes.
pub fn clip_bytes(text: &str, most: usize) -> String {
    let (shown, rest) = text.split_at(text.floor_char_boundary(most));
    format!("{shown}{}", if rest.is_empty() { "" } else { "…" })
}

/// At most so many characters, with a dash for each that is no ASCII letter or digit.
pub fn slug(text: &str, most: usize) -> String {
    text.chars().take(most).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect()
}

/// Puts first the names that are likeliest to be what was asked for.
pub fn sort_by_likeness(names: &mut [String], asked: Option<&str>) {
    names.sort_by_cached_key(|name| asked.map(|asked| strsim::levenshtein(asked, name)));
}
