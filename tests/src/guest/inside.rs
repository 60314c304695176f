//! Running a test inside a guest, where the lab's namespaces can have bonds, VLAN devices and real drivers.

use std::{
    env, fs,
    io::{self, Write},
    thread,
};

use anyhow::{Context, Result, ensure};

use super::{Guest, Kernel};
use crate::{Host, Link, Mac, glacis_binary};

/// Set for the copy of a test that runs in the guest.
const INSIDE: &str = "GLACIS_IN_GUEST";
const REPORT: &str = "Measured: ";

#[derive(Clone, Copy, Debug)]
pub enum Driver {
    /// Has native XDP, and never takes the tags off frames.
    Virtio,
    /// Has no native XDP, and starts with VLAN offload on.
    E1000e,
    /// Starts with LRO and VLAN offload on. Linux 6.12 has native XDP for it, and 6.1 has not.
    Vmxnet3,
}

impl Driver {
    fn module(self) -> &'static str {
        match self {
            Self::Virtio => "virtio_net",
            Self::E1000e => "e1000e",
            Self::Vmxnet3 => "vmxnet3",
        }
    }

    fn device(self) -> &'static str {
        match self {
            // LACP takes only members whose speed is known.
            Self::Virtio => "virtio-net-pci,speed=10000,duplex=full",
            Self::E1000e => "e1000e",
            Self::Vmxnet3 => "vmxnet3",
        }
    }
}

/// Two of the guest's NICs, joined to each other. The far one is always virtio-net.
pub struct Cable {
    number: u8,
    driver: Driver,
}

impl Cable {
    /// Gives the NICs to the hosts of `near` and `far`, with those names. Both are still down.
    pub fn plug(self, near: &Link, far: &Link) -> Result<()> {
        let guest = Host::local()?;
        for ((driver, mac), link) in self.ends().into_iter().zip([near, far]) {
            guest.run(&format!("modprobe {}", driver.module()))?;
            let (old, host, new) = (interface_with(mac)?, link.host.id(), &link.name);
            guest.run(&format!("ip link set dev {old} netns {host} name {new}"))?;
        }
        Ok(())
    }

    fn ends(&self) -> [(Driver, Mac); 2] {
        let mac = |end| Mac([0x52, 0x54, 0, 0, self.number, end]);
        [(self.driver, mac(1)), (Driver::Virtio, mac(2))]
    }

    fn qemu_options(&self) -> String {
        let end = |(driver, mac): (Driver, Mac)| {
            let (hub, port) = (self.number, format!("port{}-{}", self.number, mac.0[5]));
            format!(
                " -netdev hubport,id={port},hubid={hub} -device {},netdev={port},mac={mac},romfile=",
                driver.device()
            )
        };
        self.ends().map(end).concat()
    }
}

fn interface_with(mac: Mac) -> Result<String> {
    let mut interfaces = fs::read_dir("/sys/class/net")?.flatten();
    let found = interfaces.find(|interface| {
        fs::read_to_string(interface.path().join("address")).is_ok_and(|text| text.trim() == mac.to_string())
    });
    Ok(found.with_context(|| format!("the guest has no NIC {mac}"))?.file_name().display().to_string())
}

/// Boots a guest with a cable for each of `drivers`, and runs the calling test again in there. Only that run calls
/// `body`, so a test should do nothing else.
pub fn in_guest<const N: usize>(
    kernel: Kernel,
    drivers: [Driver; N],
    body: impl FnOnce([Cable; N]) -> Result<()>,
) -> Result<()> {
    let mut number = 0;
    let cables = drivers.map(|driver| {
        number += 1;
        Cable { number, driver }
    });
    if env::var_os(INSIDE).is_some() {
        return body(cables);
    }

    // The guest's clock advances 2 ns for each instruction, or with this computer's while the guest is idle.
    // Its rates and deadlines then hold however slow or busy this computer is.
    let options = cables.iter().fold("-icount shift=1".to_owned(), |all, cable| all + &cable.qemu_options());
    let files = [env::current_exe()?, glacis_binary()?];
    let boot = || -> Result<Guest> {
        let (init, options) = ("/usr/local/lib/guest/bare.sh", format!("{options} -no-reboot"));
        let mut guest = Guest::start(&Host::new("qemu")?, kernel, init, &files, &options)?;
        // A panic then ends QEMU at once.
        guest.run("echo -1 >/proc/sys/kernel/panic")?;
        Ok(guest)
    };

    let [program, glacis] = files.each_ref().map(|file| file.file_name().unwrap_or_default().display());
    let test = thread::current().name().context("the test's thread has no name")?.to_owned();
    let command = format!(
        "{INSIDE}=1 GLACIS_BIN=/mnt/{glacis} /mnt/{program} --include-ignored --nocapture --exact {test}"
    );
    let mut guest = boot()?;
    let output = guest.run(&command).or_else(|error| {
        // An emulated kernel has been seen to crash in the NIC driver of a sender. That says nothing of the test, so
        // it gets one more guest. A failed assertion, a crash in the filter and a second crash all fail it.
        let console = guest.unrelated_panic().ok_or(error)?;
        writeln!(io::stderr(), "Linux {kernel} panicked during {test}, which runs once more:\n{console}")?;
        boot()?.run(&command)
    })?;
    ensure!(output.contains("test result: ok. 1 passed"), "{test} did not run in the guest:\n{output}");
    for (_, figure) in output.lines().filter_map(|line| line.split_once(REPORT)) {
        // Unlike `eprintln!`, this is shown for a test that passes.
        writeln!(io::stderr(), "Linux {kernel}: {figure}")?;
    }
    Ok(())
}

/// From inside a guest, shows a line to whoever runs the tests.
pub fn report(figure: &str) {
    println!("{REPORT}{figure}");
}
