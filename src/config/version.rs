//! Ranges of dotted versions. Tools print `22.04` and `4.2.1.7`, which are not semantic versions.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::values::quoted;
use crate::error::{Error, Reason, Result};

/// Longer ones come first, so that `>=` is not read as `>`.
const OPERATORS: [&str; 11] = [">=", "<=", "==", "!=", "~=", "~>", ">", "<", "=", "^", "~"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VersionRange {
    text: String,
    /// All the bounds of any one of these must hold.
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Bound {
    operator: &'static str,
    numbers: Vec<u64>,
    /// Whether it stands for every version that starts with its numbers.
    is_prefix: bool,
}

/// The first dotted number in a tool's output.
pub fn first_version(text: &str) -> Option<&str> {
    static DOTTED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[0-9]+(\.[0-9]+)+").expect("it is a constant"));
    DOTTED.find(text).map(|found| found.as_str())
}

fn numbers(version: &str) -> Option<Vec<u64>> {
    let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    version.strip_prefix(['v', 'V']).unwrap_or(version).split('.').map(number).collect()
}

impl VersionRange {
    /// Whether the text is meant as a range, and not as one version's name.
    pub fn has_operator(text: &str) -> bool {
        OPERATORS.iter().any(|operator| text.trim_start().starts_with(operator))
    }

    pub fn admits(&self, version: &str) -> bool {
        numbers(version).is_some_and(|version| {
            self.alternatives.iter().any(|all| all.iter().all(|bound| bound.admits(&version)))
        })
    }
}

impl Bound {
    /// Reads the bound at the start of `text`, and returns the rest too.
    fn parse(text: &str) -> Option<(Self, &str)> {
        let operator = OPERATORS.into_iter().find(|operator| text.starts_with(operator));
        let text = text[operator.map_or(0, str::len)..].trim_start();
        let (word, rest) = text.split_at(text.find([' ', ',']).unwrap_or(text.len()));
        let stem = word.trim_end_matches(['x', 'X', '*', '.']);
        let has_wildcard = matches!(&word[stem.len()..].to_lowercase()[..], ".x" | ".*" | ".x.x");
        let numbers = match word {
            "*" if operator.is_none() => Vec::new(),
            _ => numbers(if has_wildcard { stem } else { word })?,
        };
        let is_prefix = has_wildcard || numbers.len() < 3;
        Some((Self { operator: operator.unwrap_or("="), numbers, is_prefix }, rest))
    }

    /// Compares the first `length` numbers. Missing ones are zero.
    fn compare(&self, version: &[u64], length: usize) -> Ordering {
        let padded = |numbers: &[u64]| {
            Vec::from_iter(numbers.iter().copied().chain(std::iter::repeat(0)).take(length))
        };
        padded(version).cmp(&padded(&self.numbers))
    }

    fn admits(&self, version: &[u64]) -> bool {
        let given = self.numbers.len();
        let order =
            self.compare(version, if self.is_prefix { given } else { given.max(version.len()) });
        let keeps = |length: usize| order.is_ge() && self.compare(version, length).is_eq();
        match self.operator {
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            "!=" => order.is_ne(),
            "^" => keeps(self.numbers.iter().position(|n| *n > 0).map_or(given, |at| at + 1)),
            "~" => keeps(given.min(2)),
            "~=" | "~>" => keeps(given.saturating_sub(1).max(1)),
            _ => order.is_eq(),
        }
    }
}

impl FromStr for VersionRange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bounds = |alternative: &str| {
            let (mut bounds, mut rest) = (Vec::new(), alternative.trim());
            while !rest.is_empty() {
                let (bound, after) = Bound::parse(rest)?;
                bounds.push(bound);
                rest = after.trim_start_matches([' ', ',']);
            }
            // Two bare versions, as in `1,8`, would admit nothing.
            let bare = bounds.iter().filter(|bound| bound.operator == "=").count();
            (!bounds.is_empty() && bare < 2).then_some(bounds)
        };
        let alternatives =
            text.split("||").map(bounds).collect::<Option<_>>().ok_or_else(|| {
                Error::new(
                    Reason::BadUsage,
                    format!("{} is not a version or a range", quoted(text)),
                )
                .hint("write one such as `1.8`, `1.8.2` or `\">= 1.8, < 2\"`")
            })?;
        Ok(Self { text: text.trim().to_owned(), alternatives })
    }
}

impl TryFrom<String> for VersionRange {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<VersionRange> for String {
    fn from(range: VersionRange) -> Self {
        range.text
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_admit_what_they_say() {
        for (range, admitted, refused) in [
            ("1.8", "1.8 1.8.0 1.8.22", "1.80 1.7.9 1.9"),
            ("1.8.2", "1.8.2 1.8.2.0", "1.8 1.8.20 1.8.2.1"),
            ("1.10", "1.10.3", "1.1 1.1.0"),
            ("v20", "20.11.1", "2.0 21.0"),
            ("22.04", "22.04.3", "22.10"),
            (">= 1.8, < 2", "1.8 1.10.1", "1.7.9 2.0 2.0.1"),
            (">=1.8 <=1.9", "1.9.7", "1.10"),
            (">1.8.2, !=1.9.*", "1.8.3 1.10", "1.8.2 1.9.1"),
            ("1.8.2.x", "1.8.2.7", "1.8.3"),
            ("^1.2.3", "1.2.3 1.9", "1.2.2 2.0"),
            ("^0.2", "0.2.9", "0.3"),
            ("~1.2.3", "1.2.9", "1.3"),
            ("~=3.11", "3.11 3.13.1", "3.10.9 4.0"),
            ("18.x || >=22", "18.1 23.0", "20.1"),
            ("*", "0.1", "none"),
        ] {
            let parsed: VersionRange = range.parse().unwrap();
            admitted.split(' ').for_each(|v| assert!(parsed.admits(v), "{range} refuses {v}"));
            refused.split(' ').for_each(|v| assert!(!parsed.admits(v), "{range} admits {v}"));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", ">=", "=>1.8", "1..2", "1.", "1,8", "latest", "1.8 ||", "1.8 - 2", "≥1"]
        {
            assert!(text.parse::<VersionRange>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_first_dotted_number_is_the_version() {
        assert_eq!(first_version("x264 go1.22.3 (built with 12.2)"), Some("1.22.3"));
        assert_eq!(first_version("release 7."), None);
    }
}
