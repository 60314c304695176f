//! Keeps the filter on the interfaces that the config names, while they come, go and change.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use aya::programs::Xdp;
use glacis_packet::Role;
use glacis_wire::router_status::{Attachment, XdpMode};
use tracing::{error, info, warn};

use crate::{
    config::Config,
    error::{Doing, Error, chain},
    interface::Roles,
    kernel::{
        devices::Device,
        dns_steering, ethtool, links,
        port::{Port, ethtool_command},
        programs::Programs,
        survey::{Interface, NativeXdp, Nic, lists_xdp_features, native_xdp},
    },
};

/// A driver may reset its link at each attempt to attach, so one that refused is left alone for this long.
const AFTER_A_REFUSAL: Duration = Duration::from_secs(5);

/// Looks at an interface, and decides how the filter goes on it.
pub(crate) fn plan_port(config: &Config, name: &str, roles: &Roles) -> Result<Port, Error> {
    let interface = Interface::survey(name)?;
    let our_program = our_program(config, &interface.device)?;
    let mut port = Port::plan(interface, roles, our_program, config.generic_xdp, native_xdp)?;
    port.variant.dns_pins =
        config.dns_xdp.iter().any(|named| named == name).then(|| dns_steering::pins(&config.pin_dir, name));
    Ok(port)
}

/// The id of the program in our link for a device, which may be pinned under a name that the device had before.
fn our_program(config: &Config, device: &Device) -> Result<Option<u32>, Error> {
    match links::former_name(&config.pin_dir, device)? {
        Some(former) if config.interfaces()?.contains_key(&former) => {
            Err(Error::Renamed { name: device.name.clone(), former })
        }
        former => Ok(links::program_on(&config.pin_dir, former.as_ref().unwrap_or(&device.name))),
    }
}

/// As [`plan_port`], but as if the filter were not attached yet: what a start after a reboot would decide.
pub(crate) fn plan_fresh_port(config: &Config, name: &str, roles: &Roles) -> Result<Port, Error> {
    let mut interface = Interface::survey(name)?;
    let our_program = our_program(config, &interface.device)?;
    let attached = interface.device.program.take_if(|(id, _)| Some(*id) == our_program);
    let is_generic_bond = interface.device.is_bond() && matches!(attached, Some((_, XdpMode::Generic)));
    // The kernel refuses to probe the members of a bond that has a program. For a driver that lists no XDP features,
    // the generic mode that was chosen for its bond is then the only evidence.
    let native_xdp = |nic: &Nic| {
        if is_generic_bond && !lists_xdp_features(nic) { Ok(NativeXdp::None) } else { native_xdp(nic) }
    };
    Port::plan(interface, roles, our_program, config.generic_xdp, native_xdp)
}

/// As [`plan_port`], once the offloads that are in the way have been turned off.
fn prepare_port(config: &Config, name: &str, roles: &Roles) -> Result<Port, Error> {
    let port = plan_port(config, name, roles)?;
    if port.offloads.is_empty() {
        return Ok(port);
    }
    for (nic, offloads) in &port.offloads {
        let command = ethtool_command(nic, offloads);
        ethtool::turn_off(nic, offloads).doing(|| format!("do as `{command}` does"))?;
        info!("turned off what gets in XDP's way, as this does: {command}");
    }
    // A driver can accept the request and keep an offload on.
    plan_port(config, name, roles)
}

/// One interface of the config.
struct Followed {
    roles: Roles,
    /// Why the interface is not filtered, if it is not.
    problem: Option<String>,
    refused_at: Option<Instant>,
}

pub(crate) struct Attachments {
    config: Config,
    programs: Programs,
    followed: BTreeMap<String, Followed>,
}

/// Programs over other maps, verified and ready to take the place of those that are attached.
pub(crate) struct Replacement {
    programs: Programs,
    ports: Vec<(Xdp, Port)>,
}

impl Attachments {
    pub(crate) fn new(config: &Config, programs: Programs) -> Self {
        Self { config: config.clone(), programs, followed: BTreeMap::new() }
    }

    /// Whether [`configure`](Self::configure) has succeeded yet.
    pub(crate) fn is_configured(&self) -> bool {
        !self.followed.is_empty()
    }

    /// Loads a program for each interface that has ours now. One that is missing gets its program when it is back,
    /// and one that was detached stays so.
    pub(crate) fn prepare_replacement(&self, programs: Programs) -> Result<Replacement, Error> {
        let mut ports = Vec::new();
        for (name, followed) in &self.followed {
            if links::mode_on(&self.config.pin_dir, name).is_some() {
                let port = prepare_port(&self.config, name, &followed.roles)?;
                ports.push((programs.load(&port)?, port));
            }
        }
        Ok(Replacement { programs, ports })
    }

    /// Swaps the programs with no gap. After an error every interface has its former program again.
    pub(crate) fn replace(&mut self, Replacement { programs, mut ports }: Replacement) -> Result<(), Error> {
        // An interface may have gone, or been detached, while the verifier ran.
        ports.retain(|(_, port)| links::mode_on(&self.config.pin_dir, &port.device.name).is_some());
        if let Err(error) = links::attach(&self.config.pin_dir, &mut ports) {
            self.followed.values_mut().for_each(|followed| followed.refused_at = None);
            self.reconcile();
            return Err(error);
        }
        self.programs = programs;
        Ok(())
    }

    /// Puts the filter on the interfaces of `config`, and takes it off all others. If one that is new to this
    /// daemon, has new roles or was detached refuses it, no interface's program has changed. One that merely still
    /// has its old problem is no reason to fail.
    pub(crate) fn configure(&mut self, config: &Config) -> Result<(), Error> {
        let wanted = config.interfaces()?;
        wanted.iter().try_for_each(|(name, roles)| self.check_fresh_start(config, name, roles))?;
        let mut ports = Vec::new();
        for (name, roles) in &wanted {
            let is_unchanged = self.followed.get(name).is_some_and(|followed| followed.roles == *roles);
            if !(is_unchanged && links::is_pinned(&config.pin_dir, name)) {
                let port = prepare_port(config, name, roles)?;
                ports.push((self.programs.load(&port)?, port));
            }
        }
        let pinned_before = links::pinned(&config.pin_dir)?;
        links::attach(&config.pin_dir, &mut ports)?;
        for (_, port) in &ports {
            self.programs.keep_only(&port.device.name, Some(port))?;
            port.warnings().for_each(|warning| warn!("{warning}"));
        }
        for name in links::detach(&config.pin_dir, |name| !wanted.contains_key(name))? {
            info!("{name} is no longer in [filter], and the filter is off it");
        }
        for name in pinned_before.iter().filter(|name| !wanted.contains_key(*name)) {
            self.programs.keep_only(name, None)?;
        }
        self.config = config.clone();
        let follow = |(name, roles)| (name, Followed { roles, problem: None, refused_at: None });
        self.followed = wanted.into_iter().map(follow).collect();
        Ok(())
    }

    /// Refuses a reload that works on an interface only because the filter is on it already. If the daemon is starting,
    /// or the running config fails there too, this only warns: a refusal would mend nothing, and block other changes.
    fn check_fresh_start(&self, config: &Config, name: &str, roles: &Roles) -> Result<(), Error> {
        if Interface::survey(name).ok().is_none_or(|interface| interface.device.program.is_none()) {
            return Ok(());
        }
        let Err(obstacle) = plan_fresh_port(config, name, roles) else { return Ok(()) };
        let is_old = |followed: &Followed| plan_fresh_port(&self.config, name, &followed.roles).is_err();
        if self.is_configured() && !self.followed.get(name).is_some_and(is_old) {
            return Err(obstacle);
        }
        warn!("after a reboot, the filter will not attach to {name}: {}", chain(&obstacle));
        Ok(())
    }

    /// Attaches the filter again wherever an interface has changed, and returns what the kernel now has on each.
    pub(crate) fn reconcile(&mut self) -> Vec<Attachment> {
        let mut attachments = Vec::new();
        for (name, followed) in &mut self.followed {
            if followed.refused_at.is_none_or(|at| at.elapsed() > AFTER_A_REFUSAL) {
                let problem =
                    followed.reattach(&self.config, &self.programs, name).err().map(|error| chain(&error));
                match &problem {
                    _ if problem == followed.problem => {}
                    Some(problem) => error!("{name} is not filtered: {problem}"),
                    None => info!("{name} is filtered again"),
                }
                followed.problem = problem;
            }
            let xdp = links::mode_on(&self.config.pin_dir, name);
            let vanished = xdp.is_none().then(|| "the filter is not attached".to_owned());
            attachments.push(Attachment {
                interface: name.clone(),
                uplink: followed.roles.has(Role::Uplink),
                customer_port: followed.roles.has(Role::Customer),
                xdp,
                problem: followed.problem.clone().or(vanished),
            });
        }
        attachments
    }
}

impl Followed {
    fn reattach(&mut self, config: &Config, programs: &Programs, name: &str) -> Result<(), Error> {
        // A link's pin outlives its interface, so only an operator can have removed it. That must not be undone.
        let not_detached = || links::is_pinned(&config.pin_dir, name).then_some(()).ok_or(Error::Detached);
        not_detached()?;
        let port = prepare_port(config, name, &self.roles)?;
        let attached = programs.load(&port).and_then(|program| {
            let mut ports = [(program, port)];
            not_detached()?;
            links::attach(&config.pin_dir, &mut ports)?;
            programs.keep_only(name, Some(&ports[0].1))
        });
        self.refused_at = attached.is_err().then(Instant::now);
        attached
    }
}
