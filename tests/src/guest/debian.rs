//! The Debian 12 system that `scripts/guests.sh` makes, and running its programs on a lab host.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{Host, Process};

/// The folder that `scripts/guests.sh` prints.
pub(super) fn images() -> Result<PathBuf> {
    let folder = env::var_os("GLACIS_TEST_GUESTS")
        .context("set GLACIS_TEST_GUESTS to the folder that scripts/guests.sh prints")?;
    fs::canonicalize(&folder).with_context(|| format!("GLACIS_TEST_GUESTS is {}", folder.display()))
}

/// Debian's programs, through `chroot`, in a host's network and on this computer's kernel. What they write goes when
/// the host does.
pub struct Debian {
    pub host: Host,
}

impl Debian {
    /// Where the host has Debian's root.
    const ROOT: &str = "/run/debian";

    /// Takes the host's `/run` for the purpose, so a host can have only one.
    pub fn mount(host: &Host) -> Result<Self> {
        host.require_isolation()?;
        let (root, debian) = (Self::ROOT, Self { host: host.clone() });
        host.run("mount -t tmpfs tmpfs /run")?;
        host.run(&format!("mkdir {root} /run/upper /run/work"))?;
        let layers = format!("lowerdir={}/root,upperdir=/run/upper,workdir=/run/work", images()?.display());
        host.output(["mount", "-t", "overlay", "overlay", "-o", &layers, root])?.success()?;
        host.run(&format!("mount -t proc proc {root}/proc"))?;
        // From a read-only /sys, systemd-networkd learns that there is no udev to wait for.
        host.run(&format!("mount -t sysfs -o ro sysfs {root}/sys"))?;
        debian.share(Path::new("/dev"), "/dev")?;
        Ok(debian)
    }

    /// Makes a folder of the computer appear at `place`.
    pub(super) fn share(&self, folder: &Path, place: &str) -> Result<()> {
        let words = ["mount".as_ref(), "--bind".as_ref(), "--mkdir".as_ref(), folder, &Self::path(place)];
        self.host.output(words)?.success().map(drop)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        let path = Self::path(file);
        self.host.enter(|| {
            fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
            Ok(fs::write(&path, text)?)
        })
    }

    /// Starts a shell script. Whatever it starts ends with it, even a daemon that changes its user.
    pub fn spawn(&self, script: &str) -> Result<Process> {
        let contained =
            "env --ignore-environment PATH=/usr/sbin:/usr/bin:/sbin:/bin unshare --pid --kill-child chroot";
        // Because of the `exit`, the shell stays as process 1 of the new namespace.
        let script = format!("{script}\nexit");
        self.host.spawn(contained.split(' ').chain([Self::ROOT, "sh", "-ec", &script]))
    }

    /// Runs a shell script that must succeed, and returns its output.
    pub fn run(&self, script: &str) -> Result<String> {
        self.spawn(script)?.finish()?.success()
    }

    fn path(inside: &str) -> PathBuf {
        format!("{}{inside}", Self::ROOT).into()
    }
}
