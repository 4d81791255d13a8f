//! Names, durations and sizes, which the command line takes too.

use std::path::Path;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use crate::error::{Error, Reason, Result};
use crate::path::{Printable, steers_terminal};
use crate::text::clip_bytes;

const MAX_NAME_BYTES: usize = 128;
const MAX_QUOTED_BYTES: usize = 200;

/// Checks the name of a workspace or an agent; `what` says which.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    if name.len() <= MAX_NAME_BYTES && name.starts_with(starts_name) && name.chars().all(fits_name)
    {
        return Ok(());
    }
    let what = what.trim_end_matches(" name");
    Err(Error::new(Reason::BadUsage, format!("{} is not a valid {what} name", quoted(name))).hint(format!(
        "use letters, digits and `._-`, up to {MAX_NAME_BYTES} bytes, and start with a letter or a digit"
    )))
}

/// A valid workspace name that is as near as can be to the directory's.
pub fn name_after(dir: &Path) -> String {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let words: Vec<_> = name.split(|c| !fits_name(c)).filter(|word| !word.is_empty()).collect();
    let mut name = words.join("-").trim_start_matches(|c| !starts_name(c)).to_owned();
    name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
    if name.is_empty() { "workspace".to_owned() } else { name }
}

fn starts_name(c: char) -> bool {
    c.is_alphanumeric()
}

/// Many scripts need marks that are not letters, so little outside ASCII is refused.
fn fits_name(c: char) -> bool {
    if c.is_ascii() {
        c.is_ascii_alphanumeric() || "._-".contains(c)
    } else {
        !c.is_whitespace() && !steers_terminal(c) && c != char::REPLACEMENT_CHARACTER
    }
}

/// Reads a length of time such as `90s`, `2 hours` or `1w 3d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let span = text.trim().to_lowercase().parse::<Span>();
    let signed = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    signed.and_then(Duration::try_from).map_err(|_| {
        Error::new(Reason::BadUsage, format!("{} is not a length of time", quoted(text))).hint(
            "write a number and a unit up to weeks, such as `90s`, `10m`, `2h`, `14d` or `2w`",
        )
    })
}

/// Reads a number of bytes such as `4096`, `2GB` (10⁹ each) or `1.5 GiB` (2³⁰), in any letter case.
pub fn parse_size(text: &str) -> Result<u64> {
    parse_size::parse_size(text.trim()).map_err(|_| {
        Error::new(Reason::BadUsage, format!("{} is not a size", quoted(text)))
            .hint("write a number of bytes, or one with a unit, such as `500MB` or `2 GiB`")
    })
}

/// A user's text for a message: in backticks, safe for a terminal, and cut if it is long.
pub fn quoted(text: &str) -> String {
    format!("`{}`", Printable(clip_bytes(text, MAX_QUOTED_BYTES).as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        for name in ["a", "support-desk", "2027_q1.v2", "销售", "हिन्दी", &"a".repeat(128)]
        {
            assert!(check_name("workspace", name).is_ok(), "{name}");
        }
        for name in ["", "..", "-w", "a/b", "a b", "a:b", "a\n", "a\u{202E}", &"a".repeat(129)] {
            let message = check_name("agent", name).unwrap_err().to_string();
            assert!(
                message.contains("agent name") && !message.contains(steers_terminal),
                "{message}"
            );
        }
    }

    #[test]
    fn any_directory_gives_a_valid_name() {
        let (long, cut) = ("文".repeat(85), "文".repeat(42));
        for (dir, name) in [
            ("/a/My App (2)", "My-App-2"),
            ("/.config", "config"),
            ("/", "workspace"),
            (&long, &cut),
        ] {
            assert_eq!(name_after(Path::new(dir)), name);
            check_name("workspace", name).unwrap();
        }
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [
            ("4096", 4096),
            ("2GB", 2_000_000_000),
            ("2gb", 2_000_000_000),
            (" 2 GiB", 2 << 30),
            ("1.5kib", 1536),
            ("10M", 10_000_000),
        ] {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "GB", "-1", "2 bananas", "1,5GB", "99999999999 EB"] {
            assert_eq!(parse_size(text).unwrap_err().reason(), Reason::BadUsage, "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, seconds) in [
            ("90s", 90),
            ("10m", 600),
            ("2 Hours", 7200),
            ("1.5h", 5400),
            ("14d", 14 * 86_400),
            ("2w", 14 * 86_400),
            ("1d 1s", 86_401),
            ("PT1M", 60),
        ] {
            assert_eq!(parse_duration(text).unwrap(), Duration::from_secs(seconds), "{text}");
        }
        for text in ["", "10", "-1s", "1h ago", "1 month", "soon", "99999999999999999999d"] {
            assert_eq!(parse_duration(text).unwrap_err().reason(), Reason::BadUsage, "{text}");
        }
    }
}
