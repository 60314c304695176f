//! Decides which records answer a question. Positive answers are minimal: no authority section.

use hickory_proto::{op::ResponseCode, rr::RecordType};

use crate::{
    data::{Data, Host, Settings, ZoneKind},
    lookup::{CUT_NAME_LEN, Found},
    name::{Key, names},
    rdata::Rdata,
};

/// The most CNAME records in one answer. A resolver follows a longer chain by itself.
const MAX_ALIASES: usize = 8;

/// A question of class IN.
#[derive(Clone, Copy)]
pub(crate) struct Question<'a> {
    /// In wire format, and in the letter case that it was asked in.
    pub name: &'a [u8],
    pub kind: RecordType,
    /// Only a secondary may see the catalog.
    pub from_secondary: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Section {
    Answer,
    Authority,
    Additional,
}

#[derive(Clone, Copy)]
pub(crate) enum Owner<'a> {
    /// The question's name from this byte on.
    Question(usize),
    /// In wire format.
    Name(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub rcode: ResponseCode,
    pub authoritative: bool,
}

impl From<ResponseCode> for Outcome {
    fn from(rcode: ResponseCode) -> Self {
        Self { rcode, authoritative: false }
    }
}

/// Gives each record of the response to `emit`, section after section.
pub(crate) fn answer(
    data: &Data,
    question: Question<'_>,
    mut emit: impl FnMut(&Settings, Section, Owner<'_>, Rdata<'_>),
) -> Outcome {
    // With no state yet, SERVFAIL sends the resolver to another server.
    let Some(settings) = data.settings.as_deref() else { return ResponseCode::ServFail.into() };
    let mut emit = |section, owner, rdata| emit(settings, section, owner, rdata);
    let ancestor = |length: usize| Owner::Question(question.name.len() - length);
    let key = Key::from_wire(question.name);
    let visible = |kind| kind != ZoneKind::Catalog || question.from_secondary;
    let Some((mut zone, mut found)) =
        data.lookup(settings, key.as_bytes()).filter(|(zone, _)| visible(zone.kind))
    else {
        return ResponseCode::Refused.into();
    };

    // An alias is followed for as long as it stays in the zone. The code is that of the last name (RFC 6604, 3).
    let (mut owner, mut targets, mut aliases) = (Owner::Question(0), [&[][..]; MAX_ALIASES], 0);
    while let Found::Host(host) = found
        && let Some(target) =
            host.alias().filter(|_| !matches!(question.kind, RecordType::CNAME | RecordType::ANY))
    {
        emit(Section::Answer, owner, Rdata::Other(RecordType::CNAME, target));
        let is_loop = targets.contains(&target) || target.eq_ignore_ascii_case(question.name);
        (targets[aliases], aliases) = (target, aliases + 1);
        match data.lookup(settings, Key::from_wire(target).as_bytes()) {
            Some((next_zone, next))
                if next_zone.kind == ZoneKind::Forward && !is_loop && aliases < MAX_ALIASES =>
            {
                (owner, found) = (Owner::Name(target), next);
            }
            _ => return Outcome { rcode: ResponseCode::NoError, authoritative: true },
        }
    }

    // ANY gets the first RRset that the name has (RFC 8482, 4.1).
    let (mut wanted, mut answered) = (question.kind, false);
    let mut offer = |rdata: Rdata<'_>| {
        if wanted == RecordType::ANY {
            wanted = rdata.kind();
        }
        let chosen = rdata.kind() == wanted;
        answered |= chosen;
        chosen
    };
    let mut reply = |rdata| {
        if offer(rdata) {
            emit(Section::Answer, owner, rdata);
        }
    };
    // A DS record would be the parent's, so it is the parent that denies it (RFC 4035, 3.1.4.1).
    let for_parent = question.kind == RecordType::DS;
    match found {
        Found::Apex(_) if for_parent => zone = data.parent_of(key.as_bytes()).unwrap_or(zone),
        Found::Apex(host) => {
            zone.apex(settings).chain(host.into_iter().flat_map(Host::rdata)).for_each(reply)
        }
        Found::Ptr(target) => reply(Rdata::Ptr(target)),
        Found::DefaultPtr(address) => reply(Rdata::DefaultPtr(address)),
        Found::Host(host) => host.rdata().for_each(reply),
        Found::DefaultAddress(address) => reply(Rdata::Address(address.into())),
        Found::Delegated(_) if for_parent && question.name.len() == CUT_NAME_LEN => {}
        Found::Delegated(nameservers) => {
            names(nameservers)
                .for_each(|name| emit(Section::Authority, ancestor(CUT_NAME_LEN), Rdata::Ns(name)));
            return ResponseCode::NoError.into();
        }
        Found::EmptyNonTerminal | Found::Missing => {}
    }

    if !answered {
        // It lets a resolver cache the denial (RFC 2308, 3).
        emit(Section::Authority, ancestor(zone.name.len()), Rdata::Soa { serial: zone.serial });
    } else if question.kind == RecordType::NS && zone.kind == ZoneKind::Forward {
        for name in &settings.nameservers {
            let glue = data.records.get(Key::from_wire(name).as_bytes());
            for &address in glue.iter().flat_map(|host| &host.addresses) {
                emit(Section::Additional, Owner::Name(name), Rdata::Address(address));
            }
        }
    }
    let rcode = if matches!(found, Found::Missing) { ResponseCode::NXDomain } else { ResponseCode::NoError };
    Outcome { rcode, authoritative: true }
}
