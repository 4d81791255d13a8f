//! What bubblewrap does not do by itself. It happens in the child, before bubblewrap starts.

use std::ffi::{CStr, CString};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use libc::{c_ulong, sock_filter};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, write};

use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

/// The kernel's name for each calling convention, and the number that `ioctl` has in it.
#[cfg(target_arch = "x86_64")]
const IOCTLS: &[(u32, u32)] = &[(0xC000_003E, 16), (0xC000_003E, 1 << 30 | 514), (0x4000_0003, 54)];
#[cfg(target_arch = "aarch64")]
const IOCTLS: &[(u32, u32)] = &[(0xC000_00B7, 29), (0x4000_0028, 54)];
#[cfg(target_arch = "riscv64")]
const IOCTLS: &[(u32, u32)] = &[(0xC000_00F3, 29), (0x4000_00F3, 29)];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
const IOCTLS: &[(u32, u32)] = &[];

/// Landlock's `SCOPE_ABSTRACT_UNIX_SOCKET` and `SCOPE_SIGNAL`.
const SCOPES: u64 = 0b11;

pub struct Restrictions {
    filter: Vec<sock_filter>,
    /// None for a trusted command.
    isolation: Option<Isolation>,
}

pub struct Isolation {
    uid_map: String,
    gid_map: String,
    /// Inherited descriptors that would lead around every mount.
    directories: Vec<RawFd>,
    foreign_mounts: Vec<CString>,
    fixed_links: Vec<CString>,
}

impl Restrictions {
    pub fn new(isolation: Option<Isolation>) -> Result<Self> {
        if IOCTLS.is_empty() {
            let cause = "wardfs cannot guard the terminal on this kind of processor";
            return Err(Error::new(Reason::NoSandbox, cause)
                .hint("use `wardfs mount` with a sandbox of your own"));
        }
        Ok(Self { filter: terminal_filter(), isolation })
    }

    pub fn apply(&self) -> io::Result<()> {
        self.isolation.as_ref().map(Isolation::enter).transpose()?;
        prctl::set_no_new_privs()?;
        let (len, filter) = (self.filter.len() as u16, self.filter.as_ptr().cast_mut());
        let (mode, program) =
            (libc::SECCOMP_MODE_FILTER as c_ulong, libc::sock_fprog { len, filter });
        // SAFETY: the program and its instructions outlive the call, which only reads them.
        Errno::result(unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) })?;
        if self.isolation.is_some() { keep_signals_and_sockets_inside() } else { Ok(()) }
    }
}

impl Isolation {
    pub fn new(foreign_mounts: &[RawPath], fixed_links: &[PathBuf]) -> Result<Self> {
        let open = fs::read_dir("/proc/self/fd")?.flatten().filter(|fd| fd.path().is_dir());
        let directories = open.filter_map(|fd| fd.file_name().to_str()?.parse().ok()).collect();
        let [uid_map, gid_map] =
            [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
        let foreign_mounts = foreign_mounts.iter().flat_map(|path| CString::new(&**path)).collect();
        let fixed_links =
            fixed_links.iter().flat_map(|path| CString::new(path.as_os_str().as_bytes())).collect();
        Ok(Self { uid_map, gid_map, directories, foreign_mounts, fixed_links })
    }

    /// Bubblewrap lets in what the host mounts later, writable and uncovered. So it starts from a
    /// mount namespace that hears of nothing.
    pub fn enter(&self) -> io::Result<()> {
        if unshare(CloneFlags::CLONE_NEWNS).is_err() {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
            put(c"/proc/self/setgroups", "deny")?;
            put(c"/proc/self/uid_map", &self.uid_map)?;
            put(c"/proc/self/gid_map", &self.gid_map)?;
        }
        let none = None::<&CStr>;
        mount(none, c"/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none)?;
        for path in &self.foreign_mounts {
            // A copy would keep it alive past its unmounting. Only root may drop one.
            let flags = MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW;
            umount2(path.as_c_str(), flags).unwrap_or_default();
        }
        self.fixed_links.iter().try_for_each(|link| mount_on_itself(link))?;
        for &fd in &self.directories {
            // SAFETY: it takes no pointer, and touches only a number that is still a directory.
            unsafe {
                if libc::faccessat(fd, c".".as_ptr(), libc::F_OK, 0) == 0 {
                    libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
                }
            }
        }
        Ok(())
    }
}

/// A symlink that is a mount point cannot be removed or replaced. Bubblewrap would follow it, also
/// to give the mount any of these flags that it lacked.
fn mount_on_itself(link: &CStr) -> nix::Result<()> {
    use libc::{AT_EMPTY_PATH, AT_FDCWD, syscall};
    let attr_set = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
    let flags = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let how = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_SYMLINK_NOFOLLOW as u32;
    let (link, itself, size) = (link.as_ptr(), c"".as_ptr(), size_of_val(&flags));
    // SAFETY: the kernel only reads the paths and the flags, and the descriptor is closed on exec.
    unsafe {
        let copy = Errno::result(syscall(libc::SYS_open_tree, AT_FDCWD, link, how))?;
        Errno::result(syscall(libc::SYS_mount_setattr, copy, itself, AT_EMPTY_PATH, &flags, size))?;
        let from_copy = libc::MOVE_MOUNT_F_EMPTY_PATH;
        Errno::result(syscall(libc::SYS_move_mount, copy, itself, AT_FDCWD, link, from_copy))?;
    }
    Ok(())
}

fn put(path: &CStr, text: &str) -> nix::Result<()> {
    write(open(path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?, text.as_bytes()).map(drop)
}

/// The command shares the user's terminal, so it must not push input for the shell to read.
fn terminal_filter() -> Vec<sock_filter> {
    // Offsets in `seccomp_data`. The kernel reads only the low half of a request.
    const NUMBER: u32 = 0;
    const CONVENTION: u32 = 4;
    const REQUEST: u32 = 24;
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let skip = |value, if_equal, otherwise| {
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, if_equal, otherwise)
    };
    let answer = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let refuse_in = |&(convention, ioctl)| {
        [
            load(CONVENTION),
            skip(convention, 0, 6),
            load(NUMBER),
            skip(ioctl, 0, 4),
            load(REQUEST),
            skip(libc::TIOCSTI as u32, 1, 0),
            skip(libc::TIOCLINUX as u32, 0, 1),
            answer(libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        ]
    };
    IOCTLS.iter().flat_map(refuse_in).chain([answer(libc::SECCOMP_RET_ALLOW)]).collect()
}

/// Abstract sockets, such as X11's, have no path to cover, and the process group reaches outside
/// the PID namespace. A kernel before 6.12, or without Landlock, refuses the rule set.
fn keep_signals_and_sockets_inside() -> io::Result<()> {
    let rules: [u64; 3] = [0, 0, SCOPES];
    // SAFETY: the kernel reads `rules` up to the size that it is given, and the descriptor that it
    // returns is closed on exec.
    unsafe {
        let set = libc::syscall(libc::SYS_landlock_create_ruleset, &rules, size_of_val(&rules), 0);
        if set >= 0 {
            Errno::result(libc::syscall(libc::SYS_landlock_restrict_self, set, 0))?;
        }
    }
    Ok(())
}
