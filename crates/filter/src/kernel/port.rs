//! Decides how the filter goes on an interface, or why it cannot. It does no I/O of its own.

use glacis_packet::Role;
use glacis_wire::router_status::XdpMode;
use netlink_packet_route::link::{BondMode, BondXmitHashPolicy};

use crate::{
    error::Error,
    interface::Roles,
    kernel::{
        devices::Device,
        ethtool::{Active, Offload},
        object::Variant,
        survey::{Interface, NativeXdp, Nic},
    },
};

/// The largest MTU whose frames fit into a page of 4 KiB, beside the room that XDP keeps before and behind them.
/// Drivers' own limits lie within some hundred bytes of it.
const SINGLE_BUFFER_MTU: u32 = 3498;

/// An interface, and how the filter goes on it.
#[derive(Debug)]
pub(crate) struct Port {
    pub device: Device,
    pub mode: XdpMode,
    pub variant: Variant,
    /// The offloads to turn off first, by the name of their NIC.
    pub offloads: Vec<(String, Vec<Active>)>,
    /// What is likely to stop the filter, though only attaching it can tell. `glacis check` fails on it, while
    /// the daemon tries.
    pub doubt: Option<Error>,
}

impl Port {
    /// `our_program` is the id of the program that our own link holds on the interface.
    pub(crate) fn plan(
        Interface { device, nics }: Interface,
        roles: &Roles,
        our_program: Option<u32>,
        allow_generic: bool,
        native_xdp: impl Fn(&Nic) -> Result<NativeXdp, Error>,
    ) -> Result<Self, Error> {
        for other in nics.iter().map(|nic| &nic.device).chain([&device]) {
            if let Some((program, _)) = other.program.filter(|(id, _)| Some(*id) != our_program) {
                return Err(Error::Occupied { name: other.name.clone(), program });
            }
        }
        let mut doubt = nics.is_empty().then(|| Error::EmptyBond(device.name.clone()));
        let mode = match device.program {
            // No link can change its mode without a gap in filtering.
            Some((_, mode)) => mode,
            // A bond with a native program turns away members that need the generic mode.
            None if nics.is_empty() && allow_generic => return Err(Error::EmptyBond(device.name)),
            None => match native_obstacle(&device, &nics, native_xdp)? {
                None => XdpMode::Native,
                Some(mtu @ Error::MtuTooLarge { .. }) => {
                    doubt = Some(mtu);
                    XdpMode::Native
                }
                Some(_) if allow_generic => XdpMode::Generic,
                Some(obstacle) => return Err(obstacle),
            },
        };

        let tags_lost_below = mode == XdpMode::Generic && device.is_stacked();
        let always_strips =
            |nic: &&Nic| nic.offloads.iter().any(|on| on.offload == Offload::Vlan && on.fixed);
        let hides_tags = match (roles, nics.iter().find(always_strips)) {
            (Roles::ByVlan(_), _) if tags_lost_below => return Err(Error::GenericHidesTags(device.name)),
            (Roles::ByVlan(_), Some(nic)) => return Err(Error::FixedVlanOffload(nic.device.name.clone())),
            (Roles::Whole(Role::Customer), stripping) => tags_lost_below || stripping.is_some(),
            _ => false,
        };

        let reads_tags = !hides_tags && !matches!(roles, Roles::Whole(Role::Uplink));
        let in_the_way = |on: &Active| {
            !on.fixed && if on.offload.strips_tags() { reads_tags } else { mode == XdpMode::Native }
        };
        let offloads = nics
            .into_iter()
            .map(|nic| (nic.device.name, nic.offloads.into_iter().filter(in_the_way).collect::<Vec<_>>()))
            .filter(|(_, offloads)| !offloads.is_empty())
            .collect();
        Ok(Self {
            device,
            mode,
            variant: Variant { roles: roles.clone(), hides_tags, dns_pins: None },
            offloads,
            doubt,
        })
    }

    /// What works here, but less well than it could.
    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let name = &self.device.name;
        let generic = (self.mode == XdpMode::Generic).then(|| {
            format!(
                "the filter runs on {name} in generic mode, which is several times slower than native XDP"
            )
        });
        let hidden = self.variant.hides_tags.then(|| {
            format!("frames have lost their VLAN tags when XDP sees them on {name}, so a machine's vlan is not checked there")
        });
        generic.into_iter().chain(hidden)
    }
}

/// The `ethtool` command that turns these offloads off.
pub(crate) fn ethtool_command(nic: &str, offloads: &[Active]) -> String {
    offloads
        .iter()
        .fold(format!("ethtool -K {nic}"), |command, on| format!("{command} {} off", on.offload.name()))
}

/// Why the interface will not take the program in native mode.
fn native_obstacle(
    device: &Device,
    nics: &[Nic],
    native_xdp: impl Fn(&Nic) -> Result<NativeXdp, Error>,
) -> Result<Option<Error>, Error> {
    // As `bond_xdp_check` has it in the kernel.
    let setting = match (device.bond_mode, device.bond_hash_policy) {
        (BondMode::BalanceRr | BondMode::ActiveBackup, _) => None,
        (BondMode::Ieee8023Ad | BondMode::BalanceXor, policy) => {
            (policy == BondXmitHashPolicy::VlanSrcMac).then(|| "xmit_hash_policy vlan+srcmac".to_owned())
        }
        (mode, _) => Some(format!("mode {mode}")),
    };
    if let Some(setting) = setting {
        return Ok(Some(Error::BondSetting { bond: device.name.clone(), setting }));
    }
    let mut obstacle = None;
    for member @ Nic { device: nic, .. } in nics {
        match native_xdp(member)? {
            NativeXdp::None => return Ok(Some(Error::NoNativeXdp(nic.name.clone()))),
            NativeXdp::SingleBuffer if nic.mtu > SINGLE_BUFFER_MTU => {
                obstacle = Some(Error::MtuTooLarge { nic: nic.name.clone(), mtu: nic.mtu });
            }
            _ => {}
        }
    }
    Ok(obstacle)
}

#[cfg(test)]
mod tests {
    use netlink_packet_route::link::InfoKind;

    use super::*;

    fn nic(name: &str, mtu: u32, offloads: &[(Offload, bool)]) -> Nic {
        let offloads = offloads.iter().map(|&(offload, fixed)| Active::new(offload, fixed)).collect();
        Nic { device: Device { name: name.to_owned(), mtu, ..Device::default() }, offloads }
    }

    fn bond(bond_mode: BondMode, nics: Vec<Nic>) -> Interface {
        let kind = Some(InfoKind::Bond);
        Interface { device: Device { name: "bond0".to_owned(), kind, bond_mode, ..Device::default() }, nics }
    }

    /// The NICs are named after what their drivers can do.
    fn plan(interface: Interface, roles: Roles, allow_generic: bool) -> Result<Port, String> {
        let native_xdp = |nic: &Nic| {
            Ok(match nic.device.name.as_str() {
                "none" => NativeXdp::None,
                "single" => NativeXdp::SingleBuffer,
                _ => NativeXdp::MultiBuffer,
            })
        };
        Port::plan(interface, &roles, None, allow_generic, native_xdp).map_err(|error| error.to_string())
    }

    fn trunk() -> Roles {
        Roles::ByVlan(Box::new([Role::Customer as u8; 4096]))
    }

    #[test]
    fn only_the_offloads_that_are_in_the_way_are_turned_off() {
        let commands = |roles| {
            let nics = vec![
                nic("multi", 9000, &[(Offload::Vlan, false), (Offload::Lro, false)]),
                nic("single", 1500, &[]),
            ];
            let port = plan(bond(BondMode::Ieee8023Ad, nics), roles, false).unwrap();
            assert!(port.mode == XdpMode::Native && port.doubt.is_none() && !port.variant.hides_tags);
            port.offloads.iter().map(|(nic, offloads)| ethtool_command(nic, offloads)).collect::<Vec<_>>()
        };
        assert_eq!(commands(trunk()), ["ethtool -K multi rxvlan off lro off"]);
        assert_eq!(commands(Roles::Whole(Role::Customer)), ["ethtool -K multi rxvlan off lro off"]);
        assert_eq!(commands(Roles::Whole(Role::Uplink)), ["ethtool -K multi lro off"]);
    }

    #[test]
    fn tags_that_cannot_be_seen_refuse_a_split_and_are_not_checked_on_a_whole_port() {
        let stripping = || bond(BondMode::ActiveBackup, vec![nic("multi", 1500, &[(Offload::Vlan, true)])]);
        let generic = || bond(BondMode::ActiveBackup, vec![nic("none", 1500, &[])]);
        assert!(plan(stripping(), trunk(), true).unwrap_err().contains("multi strips VLAN tags"));
        assert!(plan(generic(), trunk(), true).unwrap_err().contains("generic mode"));
        for interface in [stripping(), generic()] {
            assert!(plan(interface, Roles::Whole(Role::Customer), true).unwrap().variant.hides_tags);
        }
    }

    #[test]
    fn what_rules_out_native_xdp_is_named() {
        let members = || vec![nic("multi", 1500, &[])];
        let mut hashed = bond(BondMode::BalanceXor, members());
        hashed.device.bond_hash_policy = BondXmitHashPolicy::VlanSrcMac;
        for (interface, words) in [
            (bond(BondMode::BalanceAlb, members()), "mode balance-alb"),
            (bond(BondMode::Broadcast, members()), "mode broadcast"),
            (hashed, "vlan+srcmac"),
            (
                bond(BondMode::BalanceRr, vec![nic("single", 9000, &[]), nic("none", 9000, &[])]),
                "of none has no",
            ),
        ] {
            let error = plan(interface, trunk(), false).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }

    #[test]
    fn a_large_mtu_or_an_empty_bond_is_a_doubt_and_is_still_tried() {
        for (nics, words) in [(vec![nic("single", 9000, &[])], "MTU of 9000"), (Vec::new(), "no members")] {
            let port = plan(bond(BondMode::Ieee8023Ad, nics), trunk(), false).unwrap();
            assert_eq!(port.mode, XdpMode::Native);
            assert!(port.doubt.unwrap().to_string().contains(words));
        }
        assert!(
            plan(bond(BondMode::Ieee8023Ad, Vec::new()), trunk(), true).unwrap_err().contains("no members")
        );
    }
}
