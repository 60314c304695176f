//! DNS messages that are signed with a customer's key: dynamic updates, transfers of the customer's own names, and the
//! queries that clients sign before an update.

mod rdata;
mod transfer;
mod update;

use base64::{Engine, prelude::BASE64_STANDARD};
use glacis_control::{Authority, Edit, Prerequisite, Update, UpdateData, UpdateName, UpdateOutcome};
use glacis_store::Lane;
use glacis_tsig::Key;
use glacis_wire::{
    api::{
        dns_key::{DnsKey, IssuedDnsKey, SignedRequest, SignedResponse},
        record::{Confirmation, Ptr},
        token::{Role, Token},
    },
    feed::Cursor,
    problem::Code,
};
use hickory_proto::op::{Edns, Message, OpCode, ResponseCode};
use jiff::Timestamp;

use crate::{
    App,
    authenticate::account,
    caller::Caller,
    confirm,
    failure::{Failure, Reply, internal},
    limits,
};

/// The length of a message's header.
const HEADER_LEN: usize = 12;
/// What a response says of the UDP size that name servers take.
const MAX_UDP_PAYLOAD: u16 = 1232;

/// Why a message is not carried out: the code of its response, and words for the key's owner.
struct Refusal(ResponseCode, String);

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        match error.into() {
            Failure::Problem(problem) if problem.status < 500 => Self(ResponseCode::Refused, problem.detail),
            _ => Self(ResponseCode::ServFail, "the database was away or busy".to_owned()),
        }
    }
}

/// A response with the request's question and no records.
fn bare_response(request: &Message, rcode: ResponseCode) -> Message {
    let mut response = Message::error_msg(request.metadata.id, request.metadata.op_code, rcode);
    response.add_queries(request.queries.first().cloned());
    if request.edns.is_some() {
        let mut edns = Edns::new();
        edns.set_max_payload(MAX_UDP_PAYLOAD);
        response.set_edns(edns);
    }
    response
}

fn encode(message: &Message) -> Reply<Vec<u8>> {
    Ok(message.to_vec().map_err(|error| internal(&error))?)
}

fn decode(field: &str, base64: &str) -> Reply<Vec<u8>> {
    let message =
        BASE64_STANDARD.decode(base64).ok().filter(|bytes| (HEADER_LEN..1 << 16).contains(&bytes.len()));
    Ok(message.ok_or_else(|| Code::Invalid.because(format!("{field}: expected a DNS message in base64")))?)
}

pub(crate) async fn answer(app: &App, signed: SignedRequest) -> Reply<SignedResponse> {
    let bytes = decode("request", &signed.request)?;
    let own_response = signed.response.map(|response| decode("response", &response)).transpose()?;
    let parsed =
        Message::from_vec(&bytes).ok().and_then(|mut request| Some((request.take_signature()?, request)));
    let (signature, request) =
        parsed.ok_or_else(|| Code::Invalid.because("request: expected a signed DNS message"))?;

    let key_name = signature.name.to_lowercase().to_ascii();
    let stored = app
        .control
        .in_lane(Lane::Public)
        .glance()
        .await?
        .dns_key_named(key_name.trim_end_matches('.'))
        .await?;
    let key =
        stored.as_ref().and_then(|key| Key::new(&key.details.name, &key.details.algorithm, &key.secret).ok());
    let now = || Timestamp::now().as_second().unsigned_abs();
    let (mut signer, IssuedDnsKey { details: key, .. }) =
        match glacis_tsig::verify(&bytes, &signature, key.as_ref(), now()) {
            Ok(signer) => (signer, stored.expect("only a stored key passes")),
            Err(rejection) => {
                let mut response = encode(&bare_response(&request, ResponseCode::NotAuth))?;
                rejection.append_to(&mut response, now());
                return Ok(SignedResponse { messages: vec![BASE64_STANDARD.encode(response)], state: None });
            }
        };

    let (caller, mut state) = (as_customer(app, &key), None);
    let (mac, is_update) = (&signature.data.mac, request.metadata.op_code == OpCode::Update);
    let messages = match (limits::charge_dns_message(app, &account(&caller.token), mac), own_response) {
        (Err(_), _) => {
            note_problem(&caller, &key, Some("it has sent too many messages in a minute")).await;
            vec![encode(&bare_response(&request, ResponseCode::Refused))?]
        }
        _ if is_update => {
            let rcode = match apply(&caller, &key, &request, mac, &mut state).await {
                Ok(rcode) => {
                    note_problem(&caller, &key, None).await;
                    rcode
                }
                Err(Refusal(ResponseCode::ServFail, _)) => ResponseCode::ServFail,
                Err(Refusal(rcode, why)) => {
                    note_problem(&caller, &key, Some(&why)).await;
                    keep_refusal(&caller, mac, rcode).await.unwrap_or(ResponseCode::ServFail)
                }
            };
            vec![encode(&bare_response(&request, rcode))?]
        }
        (_, Some(response)) => vec![response],
        (_, None) => match transfer::own_names(&caller, &key.customer, &request).await {
            Ok(messages) => messages,
            Err(Refusal(rcode, _)) => vec![encode(&bare_response(&request, rcode))?],
        },
    };
    let messages = messages.into_iter().map(|mut message| {
        signer.sign(&mut message, now());
        BASE64_STANDARD.encode(message)
    });
    Ok(SignedResponse { messages: messages.collect(), state })
}

/// The response must go out even if the note cannot be kept.
async fn note_problem(caller: &Caller, key: &DnsKey, problem: Option<&str>) {
    if problem != key.problem.as_deref() {
        let _ = caller.control().note_key_problem(&key.id, problem).await;
    }
}

/// Keeps a copy of a refused update from being applied later, when it might pass. Gives the message's first response.
async fn keep_refusal(caller: &Caller, mac: &[u8], rcode: ResponseCode) -> Reply<ResponseCode> {
    let (mac, mut change) = (hex::encode(mac), caller.change().await?);
    let earlier = change.earlier_reply(&mac, "").await?;
    if earlier.is_none() {
        change.keep_reply(&mac, "", &u16::from(rcode).to_string()).await?;
    }
    change.commit().await?;
    Ok(earlier.and_then(|earlier| earlier.parse::<u16>().ok()).map_or(rcode, Into::into))
}

/// A caller with the rights and the queue of the key's customer. The audit log has the key's id.
fn as_customer(app: &App, key: &DnsKey) -> Caller {
    let token = Token {
        id: key.id.clone(),
        customer: Some(key.customer.clone()),
        expires_at: key.expires_at,
        ..Token::unstored(Role::Customer)
    };
    Caller { app: app.clone(), authority: Authority { token, seen: None, reason: None, condition: None } }
}

/// Applies an update, and gives the code of its response. `state` is set if the update changed anything.
async fn apply(
    caller: &Caller,
    key: &DnsKey,
    request: &Message,
    mac: &[u8],
    state: &mut Option<Cursor>,
) -> Result<ResponseCode, Refusal> {
    let update = update::read(caller, &key.customer, request).await?;
    let looked_up = look_up_ptrs(caller, &update).await?;

    let mut change = caller.change().await?;
    if change.dns_key_named(&key.name).await?.is_none() {
        return Err(Refusal(ResponseCode::Refused, "the key was revoked".to_owned()));
    }
    // A message that comes again, as a retry or from someone who has copied it, gets its first answer and does nothing.
    let mac = hex::encode(mac);
    if let Some(earlier) = change.earlier_reply(&mac, "").await? {
        change.commit().await?;
        return Ok(earlier.parse::<u16>().map_or(ResponseCode::ServFail, Into::into));
    }
    let before = change.state();
    let rcode = match change.apply_update(&key.customer, &update).await? {
        UpdateOutcome::Applied(ptrs) => {
            for ptr in ptrs.iter().filter(|_| caller.app.config.require_confirmed_ptr) {
                let is_same = |other: &&Ptr| (other.address, &other.name) == (ptr.address, &ptr.name);
                let settled =
                    looked_up.iter().find(is_same).filter(|_| ptr.confirmation == Confirmation::Unknown);
                confirm::require(settled.unwrap_or(ptr))?;
            }
            ResponseCode::NoError
        }
        UpdateOutcome::Unmet(Prerequisite::Present(None)) => ResponseCode::NXDomain,
        UpdateOutcome::Unmet(Prerequisite::Absent(None)) => ResponseCode::YXDomain,
        UpdateOutcome::Unmet(Prerequisite::Absent(Some(_))) => ResponseCode::YXRRSet,
        UpdateOutcome::Unmet(Prerequisite::Present(Some(_)) | Prerequisite::Lists(_)) => {
            ResponseCode::NXRRSet
        }
    };
    let after = change.state();
    change.keep_reply(&mac, "", &u16::from(rcode).to_string()).await?;
    change.commit().await?;
    *state = Some(after).filter(|after| *after != before);
    Ok(rcode)
}

/// Where only confirmed PTRs are taken, looks up the names of those that the update adds. No transaction waits for that.
async fn look_up_ptrs(caller: &Caller, update: &Update) -> Result<Vec<Ptr>, Refusal> {
    let mut ptrs = Vec::new();
    for edit in update.edits.iter().filter(|_| caller.app.config.require_confirmed_ptr) {
        if let (UpdateName::Reverse(address), Edit::Add(UpdateData::Ptr(name))) = edit {
            ptrs.push(
                caller
                    .app
                    .control
                    .judged_ptr(&mut caller.glance().await?, *address, name.to_string())
                    .await?,
            );
        }
    }
    caller.app.confirmer.settle(&mut ptrs).await;
    Ok(ptrs)
}
