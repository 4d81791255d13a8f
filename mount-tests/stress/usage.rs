//! What a daemon takes of the machine.

use std::fs;

/// The daemon keeps 128 open for reading, and a few more are being written or synced.
const MOST_OPEN_PACKS: usize = 128 + 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// `RssAnon`.
    pub memory_kib: usize,
    pub descriptors: usize,
    /// Those of the descriptors that are packs. Each `gc` starts new ones.
    pub packs: usize,
    pub threads: usize,
}

impl Usage {
    pub fn of(pid: u32) -> Self {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let memory = memory.expect("the daemon has died").trim_end_matches("kB").trim();
        let list = |what| fs::read_dir(format!("/proc/{pid}/{what}")).unwrap().flatten();
        let files = Vec::from_iter(list("fd").filter_map(|fd| fs::read_link(fd.path()).ok()));
        let packs = files.iter().filter(|file| file.extension() == Some("pack".as_ref())).count();
        let memory_kib = memory.parse().unwrap();
        Self { memory_kib, descriptors: files.len(), packs, threads: list("task").count() }
    }
}

/// Compares the last third of the samples with the middle one; in the first, caches fill.
pub fn assert_levels_off(samples: &[Usage]) {
    let third = samples.len() / 3;
    let check = |what: &str, slack: usize, figure: fn(&Usage) -> usize| {
        let [middle, last] = [&samples[third..2 * third], &samples[2 * third..]]
            .map(|part| part.iter().map(figure).sum::<usize>() / part.len());
        assert!(last <= middle + middle / 5 + slack, "{what} grew from {middle} to {last}");
    };
    check("memory", 8 << 10, |usage| usage.memory_kib);
    check("descriptors", 8, |usage| usage.descriptors - usage.packs);
    assert!(samples.iter().all(|usage| usage.packs <= MOST_OPEN_PACKS), "packs stay open");
    check("threads", 2, |usage| usage.threads);
}
