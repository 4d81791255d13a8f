//! The ways to name a moment in a workspace's history.

use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::error::{Error, Reason, Result};
use crate::path::Printable;

/// A label is also a directory's name in `.snapshots`.
const MAX_LABEL_BYTES: usize = 255;

/// A REF as it was typed. Only a workspace knows whether it names anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reference {
    /// `@42`: the state after that event.
    Seq(u64),
    /// `s42`.
    Snapshot(u64),
    Time(Timestamp),
    Label(String),
    /// `call=ID`: the state before the tool call that its harness knows by this id.
    Call(String),
    Base,
    Green,
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let reference = if let Some(digits) = digits_after('@', text) {
            digits.parse().ok().map(Self::Seq)
        } else if let Some(digits) = digits_after('s', text) {
            digits.parse().ok().map(Self::Snapshot)
        } else if let Some(id) = text.strip_prefix("call=").filter(|id| !id.is_empty()) {
            Some(Self::Call(id.to_owned()))
        } else {
            match text {
                "base" => Some(Self::Base),
                "green" => Some(Self::Green),
                _ if label_fault(text).is_none() => Some(Self::Label(text.to_owned())),
                _ => parse_time(text).map(Self::Time),
            }
        };
        reference.ok_or_else(|| {
            Error::new(Reason::UnknownRef, format!("'{}' is not a REF", Printable(text.as_bytes())))
                .hint(
                    "give a snapshot id (s42), a label, an event (@42), a time ('10m ago', \
                     '2027-01-02 08:30', 2027-01-02T08:30:00Z), or base",
                )
        })
    }
}

pub fn snapshot_id(seq: u64) -> String {
    format!("s{seq}")
}

pub fn check_label(label: &str) -> Result<()> {
    if crate::audit::holds_pinned(label) {
        let cause = "the label holds a pinned secret, which must stay out of the record";
        return Err(Error::new(Reason::BadLabel, cause).hint("choose another"));
    }
    let Some(fault) = label_fault(label) else { return Ok(()) };
    let cause = format!("'{}' cannot be a label: {fault}", Printable(label.as_bytes()));
    Err(Error::new(Reason::BadLabel, cause).hint("choose one such as before-refactor"))
}

fn label_fault(label: &str) -> Option<&'static str> {
    if label.len() > MAX_LABEL_BYTES {
        Some("it is longer than 255 bytes")
    } else if !label.starts_with(is_xid_start) {
        Some("it must start with a letter")
    } else if !label.chars().all(|c| is_xid_continue(c) || matches!(c, '.' | '-')) {
        Some("it may hold only letters, digits, '.', '_' and '-'")
    } else if digits_after('s', label).is_some() {
        Some("it reads as a snapshot id")
    } else if matches!(label, "base" | "green") {
        Some("that name is reserved")
    } else {
        None
    }
}

fn digits_after(prefix: char, text: &str) -> Option<&str> {
    let digits = text.strip_prefix(prefix)?;
    (!digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

fn parse_time(text: &str) -> Option<Timestamp> {
    if text.ends_with(" ago") {
        let span: Span = text.parse().ok()?;
        return Some(ZonedDateTime::now().checked_add(span).ok()?.timestamp());
    }
    // Without dashes, a long number that was meant as a seq could pass for a date.
    if !text.contains('-') {
        return None;
    }
    text.parse().ok().or_else(|| {
        let local: civil::DateTime = text.parse().ok()?;
        TimeZone::system().to_timestamp(local).ok()
    })
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn parse(text: &str) -> Reference {
        text.parse().unwrap()
    }

    #[test]
    fn each_form_parses() {
        assert_eq!(parse("@0"), Reference::Seq(0));
        assert_eq!(parse(&snapshot_id(42)), Reference::Snapshot(42));
        assert_eq!(parse("base"), Reference::Base);
        assert_eq!(parse("green"), Reference::Green);
        assert_eq!(parse("s42a"), Reference::Label("s42a".into()));
        assert_eq!(parse("1970-01-01T01:00:05+01:00"), Reference::Time(Timestamp::constant(5, 0)));
    }

    #[test]
    fn a_time_without_an_offset_is_local() {
        let local = |hour| {
            let time = civil::date(2027, 1, 2).at(hour, 0, 0, 0);
            Reference::Time(TimeZone::system().to_timestamp(time).unwrap())
        };
        assert_eq!(parse("2027-01-02"), local(0));
        assert_eq!(parse("2027-01-02 08:00"), local(8));
        assert_eq!(parse("2027-01-02T08:00:00"), local(8));
    }

    #[test]
    fn ago_counts_back_from_now() {
        for (text, minutes) in [("10m ago", 10), ("2 hours ago", 120), ("1h30m ago", 90)] {
            let before = Timestamp::now();
            let Reference::Time(time) = parse(text) else { panic!("{text} is a time") };
            let now = time + SignedDuration::from_mins(minutes);
            assert!((before..=Timestamp::now()).contains(&now), "{text}");
        }
    }

    #[test]
    fn anything_else_lists_the_forms() {
        let huge = "s99999999999999999999";
        for text in ["", "42", "20270102", "@", "@-1", "@+1", huge, "../x", "10m", "2027-13-01"] {
            let error = text.parse::<Reference>().unwrap_err();
            assert_eq!(error.reason(), Reason::UnknownRef, "{text}");
            assert!(error.to_string().contains("@42"));
        }
    }

    #[test]
    fn labels_are_words_of_any_script_and_no_other_form() {
        for label in ["v1.2_rc-3", "发布前", "नमस्ते", "cafe\u{301}", "s", &"a".repeat(255)]
        {
            assert!(check_label(label).is_ok(), "{label}");
        }
        let long = "a".repeat(256);
        for label in ["", "../x", "a/b", "a b", "a:b", "1a", "_a", "s42", "base", "a\x1b", &long] {
            assert_eq!(check_label(label).unwrap_err().reason(), Reason::BadLabel, "{label}");
        }
    }

    #[test]
    fn fuzz_references() {
        let times = ["1h30m ago", "2 years 3 days ago", "2027-01-02 08:30", "2027-01-02T08:30:00Z"];
        let others = ["@42", "s42", "base", "发布-1.2", "-009999-01-03T00:00:00.5+01:00[UTC]"];
        let samples = Vec::from_iter(times.into_iter().chain(others).map(Vec::from));
        crate::mutation::fuzz(&samples, |input| {
            let text = String::from_utf8_lossy(input);
            let parsed = text.parse();
            assert_eq!(matches!(parsed, Ok(Reference::Label(_))), check_label(&text).is_ok());
            if let Err(error) = &parsed {
                assert_eq!(error.reason(), Reason::UnknownRef);
                assert!(!error.cause().contains(crate::path::steers_terminal));
            }
            parsed.is_ok()
        });
    }
}
