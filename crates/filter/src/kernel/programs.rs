//! Each interface's loaded program, pinned beside the maps that it uses.
//!
//! A pin's name is a hash of all that went into the program. So a restart finds the very program that is attached
//! and has nothing to swap, which matters because drivers such as bnxt reset the link at each swap. An interface
//! that is made anew is also filtered again without waiting for the verifier.

use std::{
    fs,
    path::{Path, PathBuf},
};

use aya::programs::{ProgramInfo, Xdp};
use aya_obj::programs::XdpAttachType;

use crate::{
    error::{Doing, Error, entries},
    kernel::{
        arrivals::ArrivalsPin,
        links::{self, pin_name},
        object::Program,
        port::Port,
        sizes::MapSizes,
    },
};

/// Whether one of the programs that are pinned in `folder` is on its interface.
pub(crate) fn any_attached(pin_dir: &Path, folder: &Path) -> bool {
    let is_attached = |path: &PathBuf| {
        let (_, interface) = path.file_name()?.to_str()?.split_once('@')?;
        Some(ProgramInfo::from_pin(path).ok()?.id() == links::program_on(pin_dir, interface)?)
    };
    entries(folder).unwrap_or_default().iter().any(|path| is_attached(path) == Some(true))
}

pub(crate) struct Programs {
    sizes: MapSizes,
    folder: PathBuf,
}

impl Programs {
    pub(crate) fn new(sizes: MapSizes, folder: PathBuf) -> Self {
        Self { sizes, folder }
    }

    fn path(&self, port: &Port) -> PathBuf {
        self.folder.join(format!("{}@{}", port.variant.digest(), pin_name(&port.device.name)))
    }

    /// The port's program, which is loaded now unless it is pinned already.
    pub(crate) fn load(&self, port: &Port) -> Result<Xdp, Error> {
        let path = self.path(port);
        if !path.exists() {
            let arrivals = ArrivalsPin::of(&self.folder, &port.device.name, &port.variant.roles);
            let mut program = Program::load_counting(self.sizes, &self.folder, &port.variant, arrivals)?;
            program.filter()?.pin(&path).doing(|| format!("pin {}", path.display()))?;
        }
        Xdp::from_pin(&path, XdpAttachType::Interface).doing(|| format!("open {}", path.display()))
    }

    /// Unpins an interface's programs, but for that of `port`.
    pub(crate) fn keep_only(&self, interface: &str, port: Option<&Port>) -> Result<(), Error> {
        ArrivalsPin::keep_only(&self.folder, interface, port.map(|port| &port.variant.roles))?;
        let (kept, interface) = (port.map(|port| self.path(port)), pin_name(interface));
        for path in entries(&self.folder)?.into_iter().filter(|path| Some(path) != kept.as_ref()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.split_once('@').is_some_and(|(_, owner)| owner == interface) {
                fs::remove_file(&path).doing(|| format!("remove {}", path.display()))?;
            }
        }
        Ok(())
    }
}
