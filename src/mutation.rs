//! A small mutation fuzzer for the tests of the parsers.
//!
//! Each test tries a fixed number of inputs, or runs for `WARDFS_FUZZ_SECONDS` if that is set.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

const QUICK_RUNS: usize = 3000;
const MOST_KEPT: usize = 512;
const LONGEST: usize = 8 << 10;
const EXTREMES: [&[u8]; 8] = [
    &[0; 8],
    &[0xFF; 4],
    &[0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0x01],
    &[0x80, 0x7F],
    b"-1",
    b"9223372036854775808",
    b"1e999",
    "\u{301}\u{202e}\x1b".as_bytes(),
];

/// Calls `parse` with mutations of `samples`. It returns whether it accepted the input, which is
/// then mutated further.
pub fn fuzz(samples: &[Vec<u8>], mut parse: impl FnMut(&[u8]) -> bool) {
    let seconds = std::env::var("WARDFS_FUZZ_SECONDS").ok().map(|text| text.parse().unwrap());
    let deadline = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    assert!(samples.iter().all(|sample| parse(sample)), "a sample was refused");
    let (mut rng, mut kept) = (Rng::with_seed(1), samples.to_vec());
    let (mut runs, mut accepted) = (0, 0);
    while deadline.map_or(runs < QUICK_RUNS, |deadline| Instant::now() < deadline) {
        let pool = if rng.bool() { samples } else { &kept };
        let mut input = rng.choice(pool).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let other = rng.choice(samples).unwrap();
            mutate(&mut rng, &mut input, other);
        }
        runs += 1;
        match catch_unwind(AssertUnwindSafe(|| parse(&input))) {
            Ok(false) => {}
            Ok(true) => {
                accepted += 1;
                if kept.len() == MOST_KEPT {
                    kept.swap_remove(rng.usize(..MOST_KEPT));
                }
                kept.push(input);
            }
            Err(_) => panic!("input {runs} was b\"{}\"", input.escape_ascii()),
        }
    }
    println!("{runs} inputs, {accepted} accepted");
    assert!(0 < accepted && accepted < runs, "the mutations reach only one outcome");
}

fn mutate(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) {
    let mut some_part = |length: usize| {
        let start = rng.usize(..=length);
        let most = 1 << rng.u32(..7);
        start..length.min(start + rng.usize(..=most))
    };
    let (part, borrowed) = (some_part(input.len()), some_part(other.len()));
    let old = &input[part.clone()];
    let new = match rng.u8(..7) {
        0 => old.iter().map(|byte| byte ^ 1 << rng.u8(..8)).collect(),
        1 => old.iter().map(|_| rng.u8(..)).collect(),
        2 => old.repeat(rng.usize(2..200)),
        3 => rng.choice(EXTREMES).unwrap().to_vec(),
        4 => other[borrowed].to_vec(),
        5 => Vec::new(),
        _ => return input.truncate(part.start),
    };
    input.splice(part, new);
    input.truncate(LONGEST);
}
