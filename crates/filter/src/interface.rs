//! Which interfaces, and which of their VLANs, are uplinks and customer ports.

use std::{collections::BTreeMap, fmt, ops::RangeInclusive};

use glacis_packet::{HIDDEN_VLAN, Role};
use serde::Deserialize;

use crate::error::Error;

pub(crate) const VLANS: usize = 4096;

/// `eth0`, or `bond0:10,100-499`. VLAN 0 stands for the untagged frames.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PortSpec {
    pub name: String,
    vlans: Option<Vec<RangeInclusive<usize>>>,
}

impl TryFrom<String> for PortSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, list) = text.split_once(':').map_or((&*text, None), |(name, list)| (name, Some(list)));
        let name = name.trim();
        if name.is_empty() || name.len() > 15 || name.contains(|c: char| c == '/' || c <= ' ') {
            return Err(format!("{name:?} is not an interface name"));
        }
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
            (!range.is_empty() && *range.end() < VLANS - 1).then_some(range)
        };
        let ranges = |list: &str| {
            let refusal =
                || format!("{text:?} needs VLANs from 0 to 4094 after the colon, as in bond0:10,100-499");
            list.split(',').map(range).collect::<Option<Vec<_>>>().ok_or_else(refusal)
        };
        Ok(Self { name: name.to_owned(), vlans: list.map(ranges).transpose()? })
    }
}

/// One uplink: a whole interface, or one VLAN of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Uplink {
    pub interface: String,
    pub vlan: Option<u16>,
}

impl fmt::Display for Uplink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.interface)?;
        self.vlan.iter().try_for_each(|vlan| write!(f, ":{vlan}"))
    }
}

/// The roles on one interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Roles {
    Whole(Role),
    ByVlan(Box<[u8; VLANS]>),
}

impl Default for Roles {
    fn default() -> Self {
        Self::Whole(Role::Untouched)
    }
}

impl Roles {
    /// Whether any of the interface's traffic has this role.
    pub(crate) fn has(&self, role: Role) -> bool {
        match self {
            Self::Whole(whole) => *whole == role,
            Self::ByVlan(table) => table.contains(&(role as u8)),
        }
    }

    /// The uplinks on the interface that has these roles.
    pub(crate) fn uplinks(&self, interface: &str) -> Vec<Uplink> {
        let uplink = |vlan| Uplink { interface: interface.to_owned(), vlan };
        match self {
            Self::Whole(role) => Vec::from_iter((*role == Role::Uplink).then(|| uplink(None))),
            Self::ByVlan(table) => {
                let vlans = (0..VLANS).filter(|&vlan| table[vlan] == Role::Uplink as u8);
                vlans.map(|vlan| uplink(Some(vlan as u16))).collect()
            }
        }
    }

    /// Whether machines are on this VLAN. VLAN 0 stands for the untagged frames.
    pub(crate) fn has_customers_on(&self, vlan: u16) -> bool {
        match self {
            Self::Whole(role) => *role == Role::Customer,
            Self::ByVlan(table) => table.get(usize::from(vlan)) == Some(&(Role::Customer as u8)),
        }
    }
}

/// The roles on each interface, by its name.
pub(crate) fn plan(
    uplinks: &[PortSpec],
    customer_ports: &[PortSpec],
) -> Result<BTreeMap<String, Roles>, Error> {
    let mut plan = BTreeMap::new();
    for (specs, role) in [(uplinks, Role::Uplink), (customer_ports, Role::Customer)] {
        for PortSpec { name, vlans } in specs {
            let twice = || Error::Config(format!("names {name} twice; each link or VLAN has one role"));
            let Some(vlans) = vlans else {
                plan.insert(name.clone(), Roles::Whole(role)).map_or(Ok(()), |_| Err(twice()))?;
                continue;
            };
            let roles = plan.entry(name.clone()).or_insert_with(|| Roles::ByVlan(Box::new([0; VLANS])));
            let Roles::ByVlan(table) = roles else { return Err(twice()) };
            if role == Role::Customer {
                table[HIDDEN_VLAN as usize] = role as u8;
            }
            for vlan in vlans.iter().cloned().flatten() {
                if ![Role::Untouched as u8, role as u8]
                    .contains(&std::mem::replace(&mut table[vlan], role as u8))
                {
                    return Err(Error::Config(format!(
                        "has VLAN {vlan} of {name} as an uplink and as a customer port"
                    )));
                }
            }
        }
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(uplinks: &[&str], customer_ports: &[&str]) -> Result<BTreeMap<String, Roles>, String> {
        let parse = |specs: &[&str]| {
            specs.iter().map(|spec| spec.to_string().try_into()).collect::<Result<Vec<_>, _>>()
        };
        plan(&parse(uplinks)?, &parse(customer_ports)?).map_err(|error| error.to_string())
    }

    #[test]
    fn a_trunk_is_split_by_vlan() {
        let plan = planned(&["bond0:10, 20"], &["bond0:100-499"]).unwrap();
        let Roles::ByVlan(table) = &plan["bond0"] else { panic!("{plan:?}") };
        assert_eq!([0, 10, 11, 20, 99, 100, 499, 500].map(|vlan| table[vlan]), [0, 1, 0, 1, 0, 2, 2, 0]);
        assert_eq!(table[HIDDEN_VLAN as usize], Role::Customer as u8);
    }

    #[test]
    fn contradictions_and_typing_errors_are_named() {
        for (uplink, customer_port, message) in [
            ("eth0", "eth0", "eth0 twice"),
            ("eth0", "eth0:5", "eth0 twice"),
            ("eth0:5", "eth0", "eth0 twice"),
            ("eth0:5-10", "eth0:10", "VLAN 10 of eth0"),
            ("eth0:4095", "eth1", "0 to 4094"),
            ("eth0:9-5", "eth1", "0 to 4094"),
            ("eth0:", "eth1", "0 to 4094"),
            ("", "eth1", "not an interface name"),
        ] {
            let error = planned(&[uplink], &[customer_port]).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
