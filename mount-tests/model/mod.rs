//! Random operations, views, rollbacks and restarts, compared with a simple reference that shares
//! no logic with the product.
//!
//! `WARDFS_MODEL_CASES` sets the number of cases and `WARDFS_MODEL_SEED` the first one's seed.
//! A failure prints a shortened case, which can be pasted into `regressions.rs` to replay it.

/// Like `assert!`, but prints nothing, since shortening a case makes it fail many times.
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            std::panic::resume_unwind(Box::new(format!($($message)+)))
        }
    };
}

mod bytes;
mod direct;
mod driver;
mod events;
mod generate;
mod judge;
mod mounted;
mod reference;
mod regressions;
mod requests;
mod rollback;
mod rules;
mod run;
mod step;
mod syscalls;
mod tree;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::direct::Direct;
use self::driver::Driver;
use self::generate::Generator;
use self::mounted::Mounted;
use self::reference::Reference;
use self::run::Run;
use self::step::{Case, Step};

const STEPS: usize = 150;

#[test]
fn a_session_agrees_with_the_reference() {
    explore::<Direct>(40);
}

#[test]
fn a_mount_agrees_with_the_reference() {
    explore::<Mounted>(5);
}

fn own_ids() -> (u32, u32) {
    (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw())
}

fn explore<D: Driver>(cases: u64) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = setting("WARDFS_MODEL_SEED").unwrap_or(0);
    for seed in (first..).take(setting("WARDFS_MODEL_CASES").unwrap_or(cases) as usize) {
        let mut case = Case::default();
        if let Some(why) = failure(|| play_random::<D>(seed, &mut case)) {
            let (case, why) = shorten::<D>(case, why);
            panic!("seed {seed}: {why}\n{}", serde_json::json!(case));
        }
    }
}

/// Notes each step in `case` before it is taken.
fn play_random<D: Driver>(seed: u64, case: &mut Case) {
    let (mut generator, mut root) = (Generator::new(seed), Reference::new(&(0..=0)));
    case.view = generator.view();
    for _ in 0..seed % 5 * 6 {
        for step in generator.root_steps(&root.tree) {
            if root.judge(&step).is_some_and(|errors| errors.is_empty()) {
                root.apply(&step, &(0..=0));
                case.root.push(step);
            }
        }
    }
    let mut run = Run::<D>::start(&case.view, &case.root);
    for _ in 0..STEPS {
        let step = generator.step(&run.reference);
        case.steps.push(step.clone());
        run.step(&step);
    }
    run.finish();
}

fn replay<D: Driver>(case: &Case) -> Option<String> {
    failure(|| {
        let mut run = Run::<D>::start(&case.view, &case.root);
        case.steps.iter().for_each(|step| run.step(step));
        run.finish();
    })
}

fn failure(play: impl FnOnce()) -> Option<String> {
    let panic = catch_unwind(AssertUnwindSafe(play)).err()?;
    Some(panic.downcast().map_or_else(|_| "it panicked".to_owned(), |why| *why))
}

/// Leaves out runs of steps, ever shorter ones, for as long as the case still fails.
fn shorten<D: Driver>(mut case: Case, mut why: String) -> (Case, String) {
    let lists: [fn(&mut Case) -> &mut Vec<Step>; 2] = [|c| &mut c.steps, |c| &mut c.root];
    for length in [32, 8, 3, 1, 1] {
        for list in lists {
            for start in (0..list(&mut case).len()).step_by(length).rev() {
                let mut shorter = case.clone();
                let steps = list(&mut shorter);
                steps.drain(start..steps.len().min(start + length));
                if let Some(still) = replay::<D>(&shorter) {
                    (case, why) = (shorter, still);
                }
            }
        }
    }
    (case, why)
}
