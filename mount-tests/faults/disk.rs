//! A small filesystem that holds one test's store, and can be filled or cut off.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;
use std::thread;

use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;

use crate::harness::{Sandbox, assert_errno};

/// `EXT4_IOC_SHUTDOWN` with `NOLOGFLUSH`, once `disk` is known to be the test's own image.
const SHUT_DOWN: &str = r#"
    device=$(findmnt --noheadings --output SOURCE --mountpoint disk)
    [ "$(losetup --noheadings --output BACK-FILE "$device")" = "$SANDBOX/image" ]
    perl -e 'open D, "<", "disk" or die $!; $how = pack "L", 2; ioctl D, 0x8004587D, $how or die $!'
"#;

/// A sandbox whose store is on the disk.
pub struct Disk(Sandbox);

impl Disk {
    pub fn tmpfs(megabytes: u32) -> Self {
        Self::new(&format!("mount -t tmpfs -o size={megabytes}m small disk"))
    }

    /// Its loop device detaches itself at the unmount.
    pub fn ext4(megabytes: u32) -> Self {
        Self::new(&format!(
            "truncate -s {megabytes}M image; mkfs.ext4 -q -m 0 -b 4096 image; mount -o loop image disk"
        ))
    }

    fn new(mount: &str) -> Self {
        let disk = Self(Sandbox::with_store("disk/store"));
        disk.mkdir("disk");
        disk.sudo(&format!("PATH=$PATH:/usr/sbin; {mount}; chown {} disk", geteuid()));
        disk
    }

    pub fn free_bytes(&self) -> u64 {
        let disk = statvfs(&self.dir.join("disk")).unwrap();
        disk.blocks_available() * disk.fragment_size()
    }

    /// Takes every free block for `disk/outsider`, as another program might.
    pub fn fill_from_outside(&self) {
        let path = self.dir.join("disk/outsider");
        let mut file = File::options().create(true).append(true).open(path).unwrap();
        for _ in 0..2 {
            let full = std::iter::repeat_with(|| file.write_all(&[1; 4096])).find(Result::is_err);
            assert_errno(full.unwrap(), nix::Error::ENOSPC);
            // ext4 now hands back what it had set aside for delayed writes.
            nix::unistd::syncfs(&file).unwrap();
        }
    }

    /// From now on nothing reaches the image, and what was only in memory never will.
    pub fn cut_off(&self) {
        self.sudo(SHUT_DOWN);
    }

    /// Mounts what had reached the image. It is a copy, since another mount namespace may be
    /// keeping the old filesystem alive.
    pub fn reboot(&self) {
        self.sudo("cp image copy; umount --lazy disk; mv copy image; mount -o loop image disk");
    }
}

impl Deref for Disk {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let log = std::fs::read_to_string(self.store.join("daemon.log")).unwrap_or_default();
        if thread::panicking() {
            eprintln!("{} bytes are free; daemon.log:\n{log}", self.free_bytes());
        }
        for mount in self.mounts() {
            self.try_run(&[
                "unmount".as_ref(),
                "--lazy".as_ref(),
                mount.path.as_path().as_os_str(),
            ]);
        }
        self.try_run(&["stop"]);
        self.sudo("! mountpoint -q disk || umount --lazy disk");
        assert!(thread::panicking() || !log.contains("panicked"), "{log}");
    }
}
