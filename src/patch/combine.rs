//! Combines two edits of one text.

use std::ops::Range;

use super::text::LineDiff;

/// Lines of the base, and what takes their place.
type Replacement<'a> = (Range<usize>, &'a [&'a [u8]]);

/// `None` if a side is binary or the edits overlap. As in git, edits that touch count as
/// overlapping, since nothing says which of them comes first.
pub fn combine(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let (ours, theirs) = (LineDiff::new(base, ours)?, LineDiff::new(base, theirs)?);
    let mut edits: Vec<Replacement> = ours.replacements().chain(theirs.replacements()).collect();
    edits.sort_by_key(|(lines, _)| (lines.start, lines.end));
    edits.dedup();
    let lines = Vec::from_iter(base.split_inclusive(|&byte| byte == b'\n'));
    let (mut combined, mut done) = (Vec::new(), None);
    for (replaced, new) in edits {
        if done.is_some_and(|done| replaced.start <= done) {
            return None;
        }
        combined.extend(lines.get(done.unwrap_or(0)..replaced.start)?.iter().chain(new));
        done = Some(replaced.end);
    }
    combined.extend(lines.get(done.unwrap_or(0)..)?);
    Some(combined.into_iter().copied().collect::<Vec<&[u8]>>().concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(words: &str) -> Vec<u8> {
        words.replace(' ', "\n").into_bytes()
    }

    #[test]
    fn edits_combine_unless_they_overlap_or_touch() {
        for (ours, theirs, expected) in [
            ("A b c d e ", "a b c d E ", Some("A b c d E ")),
            ("a c d e ", "a b c d e f", Some("a c d e f")),
            ("A b c D e ", "a b c D e ", Some("A b c D e ")),
            ("a B c d e ", "a X c d e ", None),
            ("a B c d e ", "a b C d e ", None),
            ("a b c d e f ", "a b c d e g ", None),
            ("a e ", "a b C d e ", None),
            ("\0 b c d e ", "a b c d E ", None),
        ] {
            for [ours, theirs] in [[ours, theirs], [theirs, ours]] {
                let combined = combine(&lines("a b c d e "), &lines(ours), &lines(theirs));
                assert_eq!(combined, expected.map(lines), "{ours:?} with {theirs:?}");
            }
        }
    }
}
