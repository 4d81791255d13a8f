//! Keeps glibc's allocator from holding memory that the daemon does not use.

/// Each mount has a request buffer of 16 MiB, of which it touches little. Left to adapt its own
/// threshold, glibc would take that from a heap and zero all of it.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the calls take no pointer, and glibc locks what they change.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

pub fn give_back() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes no pointer, and glibc locks each heap in turn.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub fn resident() -> std::io::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let figure = status.lines().find_map(|line| line.strip_circumfix("VmRSS:", "kB"));
    Ok(figure.and_then(|kibibytes| kibibytes.trim().parse::<u64>().ok()).unwrap_or(0) << 10)
}
