//! The pinned links that hold the program on its interfaces, whether or not a daemon runs.

use std::{
    fs,
    os::fd::AsFd,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use aya::programs::{
    self, Xdp,
    links::{FdLink, PinnedLink},
    xdp::XdpLink,
};
use glacis_wire::router_status::XdpMode;
use tracing::info;

use crate::{
    error::{Doing, Error, chain, entries},
    kernel::{devices::Device, port::Port, survey::set_xdp},
};

pub(crate) const FOLDER: &str = "links";

/// An interface's name as bpffs takes it: that allows no dot, and no interface has a colon.
pub(crate) fn pin_name(interface: &str) -> String {
    interface.replace('.', ":")
}

fn path(pin_dir: &Path, interface: &str) -> PathBuf {
    pin_dir.join(FOLDER).join(pin_name(interface))
}

fn open(path: &Path) -> Option<FdLink> {
    PinnedLink::from_pin(path).ok().map(FdLink::from)
}

pub(crate) fn is_pinned(pin_dir: &Path, interface: &str) -> bool {
    path(pin_dir, interface).exists()
}

/// The id of the program in our link for an interface. The link stays when its interface is deleted.
pub(crate) fn program_on(pin_dir: &Path, interface: &str) -> Option<u32> {
    Some(open(&path(pin_dir, interface))?.info().ok()?.program_id())
}

/// The interfaces that have a pinned link, by the names that they had when it was pinned.
pub(crate) fn pinned(pin_dir: &Path) -> Result<Vec<String>, Error> {
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().replace(':', ".");
    Ok(entries(&pin_dir.join(FOLDER))?.iter().map(name).collect())
}

/// The name under which our link to a device is pinned, if the device has been renamed since.
pub(crate) fn former_name(pin_dir: &Path, device: &Device) -> Result<Option<String>, Error> {
    let holds_its_program = |name: &String| program_on(pin_dir, name) == device.program.map(|(id, _)| id);
    if device.program.is_none() || holds_its_program(&device.name) {
        return Ok(None);
    }
    Ok(pinned(pin_dir)?.into_iter().find(holds_its_program))
}

/// How our program is attached to an interface, if it is.
pub(crate) fn mode_on(pin_dir: &Path, interface: &str) -> Option<XdpMode> {
    let (attached, mode) = Device::named(interface).ok()??.program?;
    (Some(attached) == program_on(pin_dir, interface)).then_some(mode)
}

/// Puts each program on its port, unless it is there already. It replaces an earlier one with no gap.
/// If a port that had no program refuses, nothing has changed.
pub(crate) fn attach(pin_dir: &Path, ports: &mut [(Xdp, Port)]) -> Result<(), Error> {
    let mut new_links = Vec::new();
    for (program, port) in ports.iter_mut().filter(|(_, port)| port.device.program.is_none()) {
        // Until it is pinned, dropping the link detaches it.
        new_links.push((new_link(program, port)?, &*port));
    }
    let folder = pin_dir.join(FOLDER);
    for (link, Port { device: Device { name, .. }, mode, .. }) in new_links {
        fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
        let path = path(pin_dir, name);
        // An interface that was deleted and made again leaves a link to nothing.
        let _ = fs::remove_file(&path);
        link.pin(&path).doing(|| format!("pin {}", path.display()))?;
        info!(?mode, "attached the filter to {name}");
    }
    for (program, Port { device, .. }) in ports {
        let Device { name, program: attached, .. } = &*device;
        if let Some(former) = former_name(pin_dir, device)? {
            fs::rename(path(pin_dir, &former), path(pin_dir, name))
                .doing(|| format!("move the link of {former} to {name}"))?;
            info!("{former} is now called {name}, and keeps the filter");
        }
        let action = || format!("replace the filter on {name}");
        let id = program.info().doing(action)?.id();
        if attached.is_some_and(|(attached, _)| attached != id) {
            let link = open(&path(pin_dir, name)).ok_or("its pinned link is gone").doing(action)?;
            let link = program.attach_to_link(XdpLink::try_from(link).doing(action)?).doing(action)?;
            program.take_link(link).doing(action)?;
            info!("replaced the filter's program on {name}");
        }
    }
    Ok(())
}

fn new_link(program: &mut Xdp, Port { device, mode, .. }: &Port) -> Result<FdLink, Error> {
    const ONLY_IF_FREE: u32 = 1;
    let action = || format!("attach the filter to {}", device.name);
    let (mode, flag) = match mode {
        XdpMode::Generic => (programs::XdpMode::Skb, 1 << 1),
        XdpMode::Native => (programs::XdpMode::Driver, 1 << 2),
    };
    match program.attach_to_if_index(device.index, mode) {
        Ok(link) => FdLink::try_from(program.take_link(link).doing(action)?).doing(action),
        Err(error) => {
            // A refused link comes with an error number alone. Asked again over netlink, the driver says why.
            let reason = match set_xdp(device, Some(program.fd().doing(action)?.as_fd()), flag | ONLY_IF_FREE)
            {
                Err(refusal) => refusal.to_string(),
                Ok(()) => set_xdp(device, None, flag).doing(action).map(|()| chain(&error))?,
            };
            Err(Error::AttachRefused { name: device.name.clone(), reason })
        }
    }
}

/// Removes the links of the chosen interfaces, and returns their names.
pub(crate) fn detach(pin_dir: &Path, chosen: impl Fn(&str) -> bool) -> Result<Vec<String>, Error> {
    let (mut names, mut programs) = (Vec::new(), Vec::new());
    for name in pinned(pin_dir)? {
        if chosen(&name) {
            let path = path(pin_dir, &name);
            programs.extend(program_on(pin_dir, &name));
            fs::remove_file(&path).doing(|| format!("remove {}", path.display()))?;
            names.push(name);
        }
    }
    // The kernel releases a link a moment after its last pin is gone.
    let deadline = Instant::now() + Duration::from_secs(10);
    while !programs.is_empty() && Instant::now() < deadline {
        let devices = Device::all()?;
        programs
            .retain(|id| devices.iter().any(|device| device.program.is_some_and(|(held, _)| held == *id)));
        sleep(Duration::from_millis(10));
    }
    Ok(names)
}
