//! Virtual machines that run Debian 12's kernels, under QEMU's software emulation.
//!
//! QEMU runs on a lab host, so it ends with that host, and a guest's interfaces lead only to each other or to that
//! host's namespace.

mod debian;
mod inside;
mod shell;

use std::{
    fmt, fs,
    io::ErrorKind,
    os::unix::net::UnixListener,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

pub use self::{
    debian::Debian,
    inside::{Cable, Driver, in_guest, report},
};
use self::{debian::images, shell::Shell};
use crate::{Host, Mac, Process, wait_for};

/// Besides naming the console, these leave out what is slow under emulation, and give systemd's units time to start.
const KERNEL_ARGUMENTS: &str = "console=ttyS0 loglevel=4 mitigations=off no_timer_check nolapic_timer \
    cryptomgr.notests systemd.default_timeout_start_sec=600";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    Linux6_1,
    Linux6_12,
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux6_1 => "6.1",
            Self::Linux6_12 => "6.12",
        })
    }
}

/// A running guest, with one processor and a disk that is its own until it is dropped.
pub struct Guest {
    qemu: Process,
    shell: Shell,
    folder: TempDir,
    /// QEMU's root, and the host whose end would end it.
    _debian: Debian,
}

impl Guest {
    /// Boots systemd, with `files` in `/mnt`. Each of `nics` is a virtio-net device with that MAC address, and the
    /// name of the tap device on `host` that is the other end of its cable.
    pub fn boot(host: &Host, kernel: Kernel, files: &[PathBuf], nics: &[(Mac, &str)]) -> Result<Self> {
        let mut options = String::new();
        for (mac, tap) in nics {
            host.ip(&format!("tuntap add dev {tap} mode tap\nlink set dev {tap} up"))?;
            options += &format!(
                " -netdev tap,id={tap},ifname={tap},script=no,downscript=no,vnet_hdr=off \
                 -device virtio-net-pci,netdev={tap},mac={mac},romfile="
            );
        }
        Self::start(host, kernel, "/sbin/init", files, &options)
    }

    fn start(host: &Host, kernel: Kernel, init: &str, files: &[PathBuf], options: &str) -> Result<Self> {
        let folder = TempDir::with_prefix("glacis-guest-")?;
        make_disk(host, folder.path(), files)?;
        let listener = UnixListener::bind(folder.path().join("shell"))?;
        listener.set_nonblocking(true)?;

        let debian = Debian::mount(host)?;
        debian.share(&images()?, "/images")?;
        debian.share(folder.path(), "/guest")?;
        // The guest's writes go to a temporary file here.
        debian.share(folder.path(), "/var/tmp")?;
        let mut qemu = debian.spawn(&format!(
            "qemu-system-x86_64 -accel tcg -cpu qemu64,+rdrand -m 1024 -nodefaults -display none \
             -serial file:/guest/console -kernel /images/{kernel}/vmlinux -initrd /images/{kernel}/initrd \
             -append '{KERNEL_ARGUMENTS} next={init}' \
             -drive file=/images/root.ext4,format=raw,if=virtio,snapshot=on \
             -drive file=/guest/files.ext4,format=raw,if=virtio,readonly=on \
             -chardev socket,id=shell,path=/guest/shell \
             -device virtio-serial-pci -device virtserialport,chardev=shell {options}"
        ))?;
        let port = wait_for("QEMU to start", || match listener.accept() {
            Ok((port, _)) => Ok(Some(port)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => qemu.check_running().map(|()| None),
            Err(error) => Err(error.into()),
        })?;

        let mut guest = Self { qemu, shell: Shell::new(port)?, folder, _debian: debian };
        guest.shell.await_boot().with_context(|| guest.console())?;
        let release = guest.run("uname -r")?;
        ensure!(release.starts_with(&format!("{kernel}.")), "the guest runs Linux {release}, not {kernel}");
        Ok(guest)
    }

    /// Runs a bash script as root, up to the first command that fails, and returns its output and errors. Variables
    /// stay set for the next script. A test that fails shows each script that it ran.
    pub fn run(&mut self, script: &str) -> Result<String> {
        let start = Instant::now();
        let output = self.shell.run(script).with_context(|| self.console())?;
        eprintln!("$ {}\n{output}({:.1?})", script.trim(), start.elapsed());
        Ok(output)
    }

    /// Has systemd reboot the guest, and waits for its shell. Other units may still be starting.
    pub fn reboot(&mut self) -> Result<()> {
        self.shell.send("systemctl reboot\n")?;
        self.shell.await_boot().with_context(|| self.console())
    }

    /// The console's text, if the kernel has panicked and its report names nothing of BPF or XDP.
    fn unrelated_panic(&self) -> Option<String> {
        let console = fs::read(self.folder.path().join("console")).ok()?;
        let console = String::from_utf8_lossy(&console).into_owned();
        (console.contains("Kernel panic") && !console.contains("bpf_") && !console.contains("xdp"))
            .then_some(console)
    }

    /// What QEMU and the guest's console said last.
    fn console(&self) -> String {
        let console = fs::read(self.folder.path().join("console")).unwrap_or_default();
        let tail = String::from_utf8_lossy(&console[console.len().saturating_sub(2000)..]);
        format!("the guest's console ends:\n{tail}\n{}", self.qemu.log().unwrap_or_default())
    }
}

/// Makes `files.ext4` in `folder`, with a copy of each file.
fn make_disk(host: &Host, folder: &Path, files: &[PathBuf]) -> Result<()> {
    let (content, disk) = (TempDir::new_in(folder)?, folder.join("files.ext4"));
    for file in files {
        let copy = content.path().join(file.file_name().context("a file needs a name")?);
        host.output(["cp".as_ref(), "--archive".as_ref(), file.as_path(), &copy])?.success()?;
    }
    let mke2fs = "mke2fs -q -t ext4 -O ^has_journal -d".split(' ').map(Path::new);
    host.output(mke2fs.chain([content.path(), &disk, "1G".as_ref()]))?.success().map(drop)
}
