//! What the system lets this process use.

/// How many files the process may have open, if there is a limit.
pub fn open_file_limit() -> Option<u64> {
    #[cfg(unix)]
    return unix::soft_limit(libc::RLIMIT_NOFILE as _);
    #[cfg(not(unix))]
    None
}

/// How many more bytes the process may map, if `ulimit -v` or `ulimit -d` is set.
pub fn address_space_left() -> Option<u64> {
    #[cfg(unix)]
    return [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")]
        .into_iter()
        .filter_map(|(resource, field)| {
            Some(unix::soft_limit(resource as _)?.saturating_sub(unix::used(field).unwrap_or(0)))
        })
        .min();
    #[cfg(not(unix))]
    None
}

#[cfg(unix)]
mod unix {
    // The C libraries differ in the types of a resource and of a limit.
    #[allow(clippy::unnecessary_cast)]
    pub fn soft_limit(resource: i32) -> Option<u64> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only writes `limit`.
        let is_known = unsafe { libc::getrlimit(resource as _, &mut limit) } == 0;
        (is_known && limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as u64)
    }

    /// The bytes that a field of the process's status counts.
    pub fn used(field: &str) -> Option<u64> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(value.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
    }
}
