//! `serve`, persistent mounts, guarded mount points and metrics.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use crate::harness::{Background, Sandbox, Tree, VARIED, names, wait_until};

pub struct Service<'a> {
    pub process: Background<'a>,
    manager: UnixDatagram,
}

impl<'a> Service<'a> {
    /// Returns once the service has said that it is ready.
    pub fn start(ward: &'a Sandbox, flags: &str) -> Self {
        let socket = ward.dir.join("notify");
        drop(fs::remove_file(&socket));
        let manager = UnixDatagram::bind(socket).unwrap();
        manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let script = format!("NOTIFY_SOCKET=$PWD/notify exec wardfs serve {flags} 2> stderr");
        let service = Self { process: ward.spawn_in(&ward.dir, &script), manager };
        assert_eq!(service.next_state(), "READY=1");
        service
    }

    fn next_state(&self) -> String {
        let mut state = [0; 64];
        let length = self.manager.recv(&mut state).unwrap();
        String::from_utf8_lossy(&state[..length]).into_owned()
    }

    pub fn terminate(self, ward: &Sandbox) {
        ward.sh_in(&ward.dir, &format!("kill {}", self.process.pid()));
        assert_eq!(self.next_state(), "STOPPING=1");
        self.process.finish();
    }
}

fn persist(ward: &Sandbox) {
    ward.run(&["mount", "--persist", "--agent", "clerk", "../mnt"]);
}

#[test]
fn persistent_mounts_are_back_after_a_kill_with_nothing_lost() {
    let ward = Sandbox::new();
    ward.create("");
    let service = Service::start(&ward, "");
    persist(&ward);
    ward.sh(&format!("{VARIED}\necho then > note"));
    ward.snapshot("then");
    let frozen = ward.mount_at("frozen", &["--persist", "--at", "then"]);
    ward.sh("echo later > note; wardfs snapshot then");
    let passing = ward.mount_at("passing", &[]);
    let mut open = fs::File::create(ward.path("note")).unwrap();
    open.write_all(b"unsealed").unwrap();
    let before = Tree::of(&ward.mnt);
    ward.kill(service.process.pid());
    drop((open, service));
    // A daemon that a command starts meanwhile does not stand in the way.
    ward.run(&["gc"]);

    let service = Service::start(&ward, "");
    Tree::of(&ward.mnt).assert_eq(&before);
    assert_eq!(fs::read_to_string(frozen.join("note")).unwrap(), "then\n");
    assert_eq!(names(&passing), [""; 0]);
    assert_eq!(ward.events_of(|| ward.sh("touch new"))[0].actor.agent, "clerk");
    ward.assert_sound();

    ward.run(&["unmount", "../frozen"]);
    service.terminate(&ward);
    assert_eq!(ward.mounts(), []);
    assert_eq!(names(ward.store.join("journal")), [""; 0]);
    let service = Service::start(&ward, "");
    assert_eq!(ward.mounts().len(), 1);
    service.terminate(&ward);
}

#[test]
fn a_persistent_mount_comes_back_as_the_same_agents_view_of_the_same_workspace() {
    let ward = Sandbox::configured("agent: clerk, lifecycle: {on_task_end: archive}", "touch a");
    ward.run(&["task", "start"]);
    let during = ward.mount_at("during", &["--persist"]);
    ward.sh("touch left");
    ward.unmount();
    ward.kill_daemon();
    assert!(ward.try_run(&["archive"]).stderr.contains("is mounted at"));
    ward.sh_in(&ward.root, "echo 'workspace: {agent: boss}' > ../new; wardfs view set -c ../new");
    let service = Service::start(&ward, "");
    assert_eq!(names(&during), ["a"]);
    assert_eq!(ward.status().summary.mounts[0].agent, "clerk");
    service.terminate(&ward);
}

#[test]
fn a_persistent_mount_of_an_archive_comes_back_writable_once_that_is_revived() {
    let ward = Sandbox::new();
    ward.create("touch a");
    ward.run(&["archive"]);
    persist(&ward);
    ward.run(&["revive"]);
    let service = Service::start(&ward, "");
    ward.sh("rm a");
    service.terminate(&ward);
}

#[test]
fn the_service_takes_over_only_what_it_can_bring_back() {
    let ward = Sandbox::mounted("echo kept > a");
    let refused = ward.try_run(&["serve"]);
    assert!(refused.code == Some(3) && refused.stderr.contains("still serves"), "{refused}");
    ward.unmount();
    persist(&ward);
    let service = Service::start(&ward, "");
    assert_eq!(ward.read("a"), "kept\n");
    let second = ward.try_run(&["serve"]);
    assert!(second.code == Some(3) && second.stderr.contains("already"), "{second}");
    assert_eq!(ward.status().daemon_pid, service.process.pid());
    service.terminate(&ward);
}

#[test]
fn a_mount_that_cannot_come_back_holds_up_no_other() {
    let ward = Sandbox::new();
    ward.create("echo kept > a");
    ward.mkdir("disk");
    ward.mount_at("disk/first", &["--persist"]);
    persist(&ward);
    Service::start(&ward, "").terminate(&ward);
    ward.sh_in(&ward.dir, "mv disk elsewhere");
    let service = Service::start(&ward, "--metrics-file figures");
    assert_eq!(ward.read("a"), "kept\n");
    ward.sh_in(
        &ward.dir,
        "grep 'disk/first is not back' stderr; grep -x 'wardfs_persistent_mounts_missing 1' figures",
    );
    service.terminate(&ward);
}

#[test]
fn a_mount_point_takes_no_writes_until_it_is_unmounted() {
    let ward = Sandbox::new();
    ward.create("");
    ward.sh("chmod 2770 .");
    let ways = ["kill -9 $daemon; while ls mnt; do :; done; wardfs list", "fusermount3 -u mnt"];
    for way in ways {
        ward.mount();
        ward.sh_in(&ward.dir, &format!("daemon={}; {way}", ward.status().daemon_pid));
        wait_until("the mount is gone", || ward.status().summary.mounts.is_empty());
        assert!(fs::write(ward.path("mistake"), "").is_err());
        ward.unmount();
        assert_eq!(fs::metadata(&ward.mnt).unwrap().mode() & 0o7777, 0o2770);
        ward.sh("touch meant; rm meant");
        ward.try_run(&["unmount", "../mnt"]).exits(2);
    }
}

#[test]
fn metrics_count_what_happens() {
    let ward = Sandbox::new();
    ward.create("echo secret > .env");
    let service = Service::start(&ward, "--metrics 127.0.0.1:0");
    ward.mount();
    ward.sh("printf 12345 > a; fails cat .env");
    let address = ward.sh_in(&ward.dir, "grep -o '127.0.0.1:[0-9]*' stderr");
    let mut socket = TcpStream::connect(address.trim()).unwrap();
    socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    socket.read_to_string(&mut page).unwrap();
    for line in [
        "# TYPE wardfs_events_total counter",
        "wardfs_events_total{outcome=\"denied\"} 1",
        "wardfs_written_bytes_total 5",
        "wardfs_mounts 1",
    ] {
        assert!(page.lines().any(|found| found == line), "{line}: {page}");
    }
    service.terminate(&ward);
    assert!(ward.try_run(&["serve", "--metrics", "0.0.0.0:0"]).stderr.contains("not a loopback"));
}
