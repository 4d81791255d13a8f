//! The sandbox's file tree, as layers: each path shows the layer of its nearest ancestor.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use nix::sys::statvfs::statvfs;

use super::{Confinement, PROGRAM, SOCKET, aliases, home_dir};
use crate::api::wire::SOCKET_NAME;
use crate::config::SandboxMode;
use crate::error::{Context, Error, Reason, Result};
use crate::home::{Home, xdg_dir};
use crate::mounts::{self, HostMount};
use crate::path::RawPath;

const SYSTEM: [&str; 9] =
    ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
/// A read-only mount does not stop a connection to a socket, so `/run` is replaced, but for these.
const KEPT_OF_RUN: [&str; 4] =
    ["/run/current-system", "/run/opengl-driver", "/run/media", "/run/systemd/resolve"];
const SYSTEM_SECRETS: [&str; 6] = [
    "/etc/shadow",
    "/etc/gshadow",
    "/etc/ssl/private",
    "/var/run/docker.sock",
    "/var/lib/incus/unix.socket",
    "/var/snap/lxd/common/lxd/unix.socket",
];
/// Each names a key, or a socket or a directory of them that acts with the user's full rights.
const COVERED_VARIABLES: [&str; 5] =
    ["XDG_RUNTIME_DIR", "SSH_AUTH_SOCK", "DOCKER_HOST", "TMUX", "WARDFS_KEY_FILE"];

#[derive(Clone, Debug, PartialEq)]
pub enum Layer {
    Readable,
    Writable,
    /// Another host path stands in, and may be written.
    Replaced(PathBuf),
    /// Another host path, read-only.
    Lent(PathBuf),
    /// Empty and writable, and gone with the sandbox.
    Scratch,
    CoveredDir,
    CoveredFile,
    Symlink(PathBuf),
    Devices,
    Processes,
}

pub struct Layout<'a> {
    /// Parents come before their children.
    layers: BTreeMap<PathBuf, Layer>,
    top: &'a Path,
    /// The host directories that commands can write, if only by way of `apply`.
    loose: Vec<PathBuf>,
    /// The wardfs mounts that the sandbox has no use for.
    pub foreign_mounts: Vec<RawPath>,
    /// Symlinks in writable directories that must stay as they are.
    pub fixed_links: Vec<PathBuf>,
    /// Those that point a tool at a place where it can write.
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl<'a> Layout<'a> {
    /// Of two layers at one path, the one that is set later holds.
    pub fn new(confinement: &'a Confinement) -> Result<Self> {
        let Confinement { config, home, mount, socket, .. } = *confinement;
        let (readable, writable, top) = (&config.readable, &config.writable, confinement.top());
        let loose = writable.iter().filter_map(|path| path.as_path().canonicalize().ok());
        let loose = loose.chain([top.into()]).collect();
        let mut layout = Self {
            layers: BTreeMap::new(),
            top,
            loose,
            foreign_mounts: Vec::new(),
            fixed_links: Vec::new(),
            variables: Vec::new(),
        };
        if layout.top.parent().is_none() {
            return Err(Error::new(Reason::NoSandbox, "a workspace cannot stand in for `/`")
                .hint("create one from a project's directory"));
        }
        let is_strict = config.mode() == SandboxMode::Strict;
        layout.lay_ground(is_strict);
        layout.loose.extend(home_dir::shared());
        layout.expose(readable, &Layer::Readable);
        layout.expose(writable, &Layer::Writable);
        if !is_strict {
            home_dir::open_up(&mut layout)?;
        }

        let store = home.dir().canonicalize()?;
        let table = mounts::list()?;
        let asked = Vec::from_iter(readable.iter().chain(writable).filter_map(|p| layout.real(p)));
        for secret in secrets(&store).filter_map(|path| path.canonicalize().ok()) {
            if !asked.contains(&secret) {
                layout.cover(secret);
            }
        }
        // Whoever could reach these would have every view of every workspace.
        let own = Home::new(&store);
        for inner in [store.join(SOCKET_NAME), own.sockets(), own.run_mounts()] {
            layout.cover(inner);
        }
        let originals = [&store, layout.top];
        for alias in originals.into_iter().flat_map(|original| aliases::of(original, &table)) {
            layout.cover(alias);
        }
        let source = mounts::source(home)?;
        for other in table.into_iter().filter(HostMount::is_wardfs) {
            let path = other.path.as_path();
            if !asked.iter().any(|asked| asked == path) && !mount.starts_with(path) {
                layout.cover_mount(path, other.source == source);
                let is_needed =
                    asked.iter().chain([&layout.top.into()]).any(|it| it.starts_with(path));
                layout.foreign_mounts.extend((!is_needed).then_some(other.path));
            }
        }

        layout.set(PROGRAM, Layer::Lent(env::current_exe().context(|| "cannot find wardfs")?));
        socket.inspect(|&socket| layout.set(SOCKET, Layer::Lent(socket.into())));
        for (source, place) in confinement.lent {
            layout.set(place, Layer::Lent(source.clone()));
        }
        layout.layers.retain(|path, _| !path.starts_with(top));
        layout.layers.insert(top.into(), Layer::Replaced(mount.into()));
        layout.pin_ancestors();
        Ok(layout)
    }

    fn lay_ground(&mut self, is_strict: bool) {
        self.set("/", if is_strict { Layer::CoveredDir } else { Layer::Readable });
        self.set("/dev", Layer::Devices);
        self.set("/proc", Layer::Processes);
        self.set("/run", Layer::Scratch);
        self.set("/tmp", Layer::Scratch);
        if is_strict || Path::new("/var/tmp").canonicalize().is_ok_and(|it| it == *"/var/tmp") {
            self.set("/var/tmp", Layer::Scratch);
        }
        let user_dir = env::home_dir().and_then(|dir| dir.canonicalize().ok());
        match user_dir.filter(|dir| !self.layers.contains_key(dir)) {
            Some(dir) if is_strict => self.set(dir, Layer::Scratch),
            Some(dir) if !self.shows(&dir) => self.set(dir, Layer::Readable),
            _ => {}
        }
        let kept: &[&str] = if is_strict { &SYSTEM } else { &KEPT_OF_RUN };
        for path in kept.iter().map(Path::new) {
            match fs::read_link(path) {
                Ok(target) => self.set(path, Layer::Symlink(target)),
                Err(_) if path.exists() => self.set(path, Layer::Readable),
                Err(_) => {}
            }
        }
        let resolver = Path::new("/etc/resolv.conf").canonicalize().ok();
        if let Some(resolver) = resolver.filter(|path| !self.shows(path)) {
            self.set(resolver, Layer::Readable);
        }
    }

    fn expose(&mut self, paths: &[RawPath], layer: &Layer) {
        for path in paths {
            let Some(real) = self.real(path) else { continue };
            if real != path.as_path() && !self.shows(path.as_path()) {
                self.set(path.as_path(), Layer::Symlink(real.clone()));
            }
            self.set(real, layer.clone());
        }
    }

    /// None for what is missing or planted, and for what the view governs.
    fn real(&self, path: &RawPath) -> Option<PathBuf> {
        let path = path.as_path();
        path.canonicalize().ok().filter(|_| !path.starts_with(self.top) && !self.is_planted(path))
    }

    /// Whether a path that resolves does so through a symlink that a command could have made, to
    /// have the next run open up its target.
    pub fn is_planted(&self, path: &Path) -> bool {
        path.ancestors().any(|link| {
            let dir = || link.parent()?.canonicalize().ok();
            let Some((target, dir)) = fs::read_link(link).ok().and_then(|it| Some((it, dir()?)))
            else {
                return false;
            };
            self.loose.iter().any(|loose| dir.starts_with(loose))
                || link.exists() && self.is_planted(&dir.join(target))
        })
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, layer: Layer) {
        self.layers.insert(path.into(), layer);
    }

    /// The layer that a path is in.
    pub fn at(&self, path: &Path) -> Option<&Layer> {
        path.ancestors().find_map(|ancestor| self.layers.get(ancestor))
    }

    pub fn is_decided(&self, path: &Path) -> bool {
        self.layers.contains_key(path) || path.starts_with(self.top)
    }

    /// Whether the command sees the host's own file there.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.at(path), Some(Layer::Readable | Layer::Writable))
    }

    fn cover(&mut self, path: PathBuf) {
        if self.shows(&path)
            && let Ok(file) = path.metadata()
        {
            self.set(path, if file.is_dir() { Layer::CoveredDir } else { Layer::CoveredFile });
        }
    }

    /// This store's mounts are alive, and its daemon must not look into them. Another's that is
    /// dead, or closed to this user, can be neither covered nor read.
    fn cover_mount(&mut self, path: &Path, is_ours: bool) {
        if self.shows(path) && (is_ours || statvfs(path).is_ok() && path.is_dir()) {
            self.set(path, Layer::CoveredDir);
        }
    }

    /// A mount point cannot be renamed, but the writable directories above it could be, which
    /// would free its path for something else. So they become mount points too.
    fn pin_ancestors(&mut self) {
        let ancestors =
            self.layers.keys().chain(&self.fixed_links).flat_map(|path| path.ancestors().skip(1));
        let loose = ancestors.filter(|dir| self.at(dir) == Some(&Layer::Writable));
        for dir in Vec::from_iter(loose.map(Path::to_path_buf)) {
            self.set(dir, Layer::Writable);
        }
    }

    pub fn arguments(&self) -> Vec<OsString> {
        let (mut words, mut last) = (Vec::<OsString>::new(), Vec::new());
        for (path, layer) in &self.layers {
            let (option, source) = match layer {
                Layer::Readable => ("--ro-bind", Some(path.as_path())),
                Layer::Writable => ("--bind", Some(path.as_path())),
                Layer::Replaced(source) => ("--bind", Some(source.as_path())),
                Layer::Lent(source) => ("--ro-bind", Some(source.as_path())),
                Layer::Scratch | Layer::CoveredDir => ("--tmpfs", None),
                Layer::CoveredFile => ("--dev-bind", Some("/dev/null".as_ref())),
                Layer::Symlink(target) => ("--symlink", Some(target.as_path())),
                Layer::Devices => ("--dev", None),
                Layer::Processes => ("--proc", None),
            };
            if *layer == Layer::Scratch && path.ends_with("tmp") {
                words.extend(["--perms".into(), "1777".into()]);
            }
            // The sandbox's top is an empty tmpfs from the start.
            if *layer != Layer::CoveredDir || path.parent().is_some() {
                words.push(option.into());
                words.extend(source.into_iter().chain([path.as_path()]).map(Into::into));
            }
            // Only once the mount points inside it are made.
            if *layer == Layer::CoveredDir {
                last.extend(["--remount-ro".into(), path.into()]);
            }
        }
        for (name, value) in &self.variables {
            last.extend(["--setenv".into(), name.into(), value.into()]);
        }
        [words, last].concat()
    }
}

fn secrets(store: &Path) -> impl Iterator<Item = PathBuf> {
    let path_in = |variable| {
        let value = env::var(variable).ok()?;
        let path = value.trim_start_matches("unix://").split(',').next()?;
        Some(PathBuf::from(path)).filter(|path| path.is_absolute())
    };
    let default_store = xdg_dir("XDG_DATA_HOME", ".local/share").map(|dir| dir.join("wardfs"));
    let stores = [store.to_owned()].into_iter().chain(default_store);
    let named = COVERED_VARIABLES.into_iter().filter_map(path_in);
    stores.chain(named).chain(SYSTEM_SECRETS.map(PathBuf::from)).chain(home_dir::credentials())
}
