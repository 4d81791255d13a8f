//! Counts the words of its arguments. The benchmark builds it and checks its answer.

use std::collections::BTreeMap;

fn main() -> anyhow::Result<()> {
    let text = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let mut counts = BTreeMap::<&str, u32>::new();
    for word in regex::Regex::new(r"\w+")?.find_iter(&text) {
        *counts.entry(word.as_str()).or_default() += 1;
    }
    println!("{}", serde_json::to_string(&counts)?);
    Ok(())
}
