//! Many IPv6 PTRs, put straight into the database of a stopped daemon. The API syncs the disk for each one.

use std::{
    fs::File,
    io::{BufWriter, Write},
    net::{IpAddr, Ipv6Addr},
};

use anyhow::Result;
use glacis_lab::{DnsLab, Lease};
use rand::{RngExt, SeedableRng, rngs::StdRng};

pub(super) const POOL: &str = "2001:db8:100::/48";
pub(super) const ZONE: &str = "0.0.1.0.8.b.d.0.1.0.0.2.ip6.arpa";

pub(super) fn leases(lab: &DnsLab) -> Result<Vec<Lease>> {
    (0..128).map(|index| Ok(lab.tenant(&format!("c{index}"))?.1)).collect()
}

/// Addresses all over the leases' /64s. Each `seed` gives others.
pub(super) fn addresses(leases: &[Lease], count: usize, seed: u64) -> Vec<IpAddr> {
    let mut random = StdRng::seed_from_u64(seed);
    let networks = leases.iter().map(|lease| lease.ipv6.network().to_bits()).cycle().take(count);
    networks.map(|network| Ipv6Addr::from_bits(network | u128::from(random.random::<u64>())).into()).collect()
}

pub(super) fn name(index: usize) -> String {
    format!("host-{index}.customer.example.org")
}

/// Gives each address the PTR [`name`] of its index.
pub(super) fn add_ptrs(lab: &DnsLab, addresses: &[IpAddr]) -> Result<()> {
    let path = lab.daemon.state_dir().join("seed.sql");
    let mut script = BufWriter::new(File::create(&path)?);
    writeln!(script, "PRAGMA cache_size = -1000000; BEGIN; CREATE TEMP TABLE seed (address, text, name);")?;
    for (index, address) in addresses.iter().enumerate() {
        let IpAddr::V6(address) = address else { continue };
        let start = if index % 500 == 0 { ";\nINSERT INTO seed VALUES" } else { "," };
        write!(script, "{start} (X'{:032x}', '{address}', '{}')", address.to_bits(), name(index))?;
    }
    writeln!(
        script,
        ";\nINSERT INTO ptrs (address, unit, name) SELECT address, (SELECT MAX(unit) FROM addresses WHERE unit <= address), name FROM seed ORDER BY address;
         INSERT INTO feed (feed, key, number, entry, at) SELECT 'dns', json_object('ptr', text), number + seed.rowid,
           json_object('ptr', json_object('address', text, 'name', name)), 0 FROM seed, head;
         UPDATE head SET number = number + (SELECT COUNT(*) FROM seed); COMMIT;"
    )?;
    script.flush()?;
    sql(lab, &format!(".read {}", path.display()))
}

pub(super) fn sql(lab: &DnsLab, command: &str) -> Result<()> {
    let database = lab.daemon.state_dir().join("glacis.db").display().to_string();
    lab.host.output(["sqlite3", "-bail", &database, command])?.success().map(drop)
}
