//! Debian's xdp-filter, with its default features and without its dispatcher.

use std::fs;

use aya::{Ebpf, EbpfLoader, programs::Xdp};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};

const NAME: &str = "xdpfilt_alw_all";

pub(crate) struct XdpFilter(Ebpf);

impl XdpFilter {
    /// Its maps are pinned where only this process can see them.
    pub(crate) fn load() -> Self {
        let none = None::<&str>;
        unshare(CloneFlags::CLONE_NEWNS).expect("the benchmark needs root");
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        mount(Some("bpf"), "/sys/fs/bpf", Some("bpf"), MsFlags::empty(), none).unwrap();
        let folders =
            fs::read_dir("/usr/lib").unwrap().flatten().map(|entry| entry.path()).chain(["/usr/lib".into()]);
        let object = folders.map(|folder| folder.join(format!("bpf/{NAME}.o"))).find(|path| path.exists());
        let mut object = EbpfLoader::new().load_file(object.expect("xdp-tools is not installed")).unwrap();
        <&mut Xdp>::try_from(object.program_mut(NAME).unwrap()).unwrap().load().unwrap();
        Self(object)
    }

    pub(crate) fn program(&self) -> &Xdp {
        self.0.program(NAME).unwrap().try_into().unwrap()
    }
}
