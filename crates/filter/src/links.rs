//! The pinned links that hold the program on its interfaces, whether or not a daemon runs.

use std::{
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use aya::programs::{
    XdpMode,
    links::{FdLink, PinnedLink},
    xdp::XdpLink,
};
use tracing::info;

use crate::{
    Error,
    check::Port,
    error::{Doing, entries},
    kernel::Program,
    netlink,
};

pub(crate) const FOLDER: &str = "links";

/// bpffs allows no dot in a name, and an interface's name has no colon.
fn path(pin_dir: &Path, interface: &str) -> PathBuf {
    pin_dir.join(FOLDER).join(interface.replace('.', ":"))
}

fn open(path: &Path) -> Option<FdLink> {
    PinnedLink::from_pin(path).ok().map(FdLink::from)
}

fn program_of(path: &Path) -> Option<u32> {
    Some(open(path)?.info().ok()?.program_id())
}

pub(crate) fn our_program(pin_dir: &Path, interface: &str) -> Option<u32> {
    program_of(&path(pin_dir, interface))
}

/// Puts each program on its port, in place of an earlier one and with no gap, and takes the filter off the
/// interfaces that are no longer named. If a new port refuses it, nothing has changed.
pub(crate) fn attach(pin_dir: &Path, ports: &mut [(Port, Program)]) -> Result<(), Error> {
    let mut new_links = Vec::new();
    for (port, program) in ports.iter_mut().filter(|(port, _)| port.device.program.is_none()) {
        let (filter, name) = (program.filter()?, &port.device.name);
        let action = || {
            format!(
                "attach the filter to {name} (ip link set can show why its driver refuses XDP; an MTU too large is usual)"
            )
        };
        let mode = if port.generic { XdpMode::Skb } else { XdpMode::Driver };
        let id = filter.attach_to_if_index(port.device.index, mode).doing(action)?;
        // Until it is pinned, dropping the link detaches it.
        new_links.push((
            path(pin_dir, name),
            FdLink::try_from(filter.take_link(id).doing(action)?).doing(action)?,
        ));
    }
    let folder = pin_dir.join(FOLDER);
    fs::create_dir_all(&folder).doing(|| format!("create {}", folder.display()))?;
    for (path, link) in new_links {
        // An interface that was deleted and made again leaves a link to nothing.
        let _ = fs::remove_file(&path);
        link.pin(&path).doing(|| format!("pin {}", path.display()))?;
    }
    for (port, program) in ports.iter_mut().filter(|(port, _)| port.device.program.is_some()) {
        let (filter, name) = (program.filter()?, &port.device.name);
        let action = || format!("replace the filter on {name}");
        let link = open(&path(pin_dir, name)).ok_or("its pinned link is gone").doing(action)?;
        let id = filter.attach_to_link(XdpLink::try_from(link).doing(action)?).doing(action)?;
        filter.take_link(id).doing(action)?;
    }
    let wanted: Vec<PathBuf> = ports.iter().map(|(port, _)| path(pin_dir, &port.device.name)).collect();
    for name in detach(pin_dir, |path| !wanted.iter().any(|kept| kept == path))? {
        info!("{name} is no longer in [filter], and the filter is off it");
    }
    Ok(())
}

/// Removes the chosen links, and returns the names of their interfaces.
pub(crate) fn detach(pin_dir: &Path, chosen: impl Fn(&Path) -> bool) -> Result<Vec<String>, Error> {
    let (mut names, mut programs) = (Vec::new(), Vec::new());
    for path in entries(&pin_dir.join(FOLDER))?.into_iter().filter(|path| chosen(path)) {
        programs.extend(program_of(&path));
        fs::remove_file(&path).doing(|| format!("remove {}", path.display()))?;
        names.extend(path.file_name().map(|name| name.to_string_lossy().replace(':', ".")));
    }
    // The kernel releases a link a moment after its last pin is gone.
    let deadline = Instant::now() + Duration::from_secs(10);
    while !programs.is_empty() && Instant::now() < deadline {
        let devices = netlink::devices()?;
        programs.retain(|id| devices.iter().any(|device| device.program == Some(*id)));
        sleep(Duration::from_millis(10));
    }
    Ok(names)
}
