//! `scripts/install.sh`, on a computer that runs systemd.

use std::path::Path;

use anyhow::Result;
use glacis_lab::{Guest, Host, Kernel};

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn the_servers_that_it_installs_are_neither_enabled_nor_started() -> Result<()> {
    let scripts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts");
    let mut guest = Guest::boot(&Host::new("qemu")?, Kernel::Linux6_12, &[scripts], &[])?;
    guest.run(include_str!("repository.sh"))?;
    let state = |name| {
        format!(
            "echo $(systemctl is-enabled {name}; systemctl is-active {name}; \
             cd /etc/rc2.d; echo *{name} | cut -c1; cat /run/{name}.cluster 2>/dev/null || true)"
        )
    };
    // Such a package does enable and start its server, when the contributor installs it.
    guest.run("apt-get -qq install theirs")?;
    assert_eq!(guest.run(&state("theirs"))?.trim(), "enabled active S made");
    let theirs = "systemctl show --property MainPID theirs; ls -l /usr/sbin /etc/apt/apt.conf.d | md5sum";
    let before = guest.run(theirs)?;

    guest.run(
        "cp -a /mnt/scripts /root/; printf 'test ours theirs\\nlab rival\\n' >/root/scripts/packages.txt",
    )?;
    guest.run("/root/scripts/install.sh test")?;
    assert_eq!(guest.run(&state("ours"))?.trim(), "disabled inactive K");

    // A package that would replace one of the contributor's is not installed.
    let refusal = guest.run("/root/scripts/install.sh lab").err().map(|error| format!("{error:#}"));
    assert!(refusal.as_ref().is_some_and(|said| said.contains("remove is disabled")), "{refusal:?}");
    assert_eq!(guest.run(theirs)?, before);
    assert_eq!(guest.run(&state("theirs"))?.trim(), "enabled active S made");

    // The contributor's own upgrades leave it off.
    guest.run("dpkg --install /srv/ours.deb")?;
    assert_eq!(guest.run(&state("ours"))?.trim(), "disabled inactive K");
    Ok(())
}
