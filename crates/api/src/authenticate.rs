//! Finds a request's token, and admits the request within that caller's budgets.

use std::sync::Arc;

use axum::http::{header::AUTHORIZATION, request::Parts};
use glacis_control::{Authority, working};
use glacis_store::Lane;
use glacis_wire::{
    api::token::{Role, Token},
    problem::Code,
};
use ring::digest::{SHA256, digest};

use crate::{
    App,
    connection_table::{Connection, Holder},
    failure::{Failure, Reply},
    limits,
};

/// Whose budgets a token draws on. All the tokens of one customer, or of one machine, share theirs.
pub(crate) fn account(token: &Token) -> String {
    match (&token.customer, &token.machine) {
        (Some(customer), _) => format!("customer {customer}"),
        (_, Some(machine)) => format!("machine {machine}"),
        _ => format!("token {}", token.id),
    }
}

pub(crate) fn lane(token: &Token) -> Lane {
    match token.role {
        Role::Customer | Role::Attester => Lane::Customers,
        Role::Operator | Role::Provisioner | Role::Node => Lane::Staff,
    }
}

pub(crate) async fn authenticate(parts: &Parts, app: &App) -> Reply<Authority> {
    let connection = parts.extensions.get::<Arc<Connection>>().expect("the listener adds it to each request");
    let authority = match identify(parts, app, connection).await {
        Err(Failure::Problem(problem)) if problem.is(Code::Unauthorized) => {
            limits::charge_address(&parts.extensions, app, connection)?;
            return Err(problem.into());
        }
        other => other?,
    };
    if authority.seen.is_none() {
        connection.count_against(Holder::Staff("the nodes of this process".to_owned()));
        return Ok(authority);
    }
    let (account, is_staff) = (account(&authority.token), lane(&authority.token) == Lane::Staff);
    connection.count_against(if is_staff { Holder::Staff } else { Holder::Tenant }(account.clone()));
    limits::charge_account(&parts.extensions, app, &account, is_staff)?;
    if !is_staff && app.admission.seat_tenant(parts, &account).await {
        authority.check(&mut app.control.in_lane(Lane::Customers).glance().await?, None).await?;
    }
    Ok(authority)
}

async fn identify(parts: &Parts, app: &App, connection: &Connection) -> Reply<Authority> {
    let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    let secret = (header.and_then(|header| header.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, secret)| secret.trim())
        .ok_or_else(|| Code::Unauthorized.because("send a token as Authorization: Bearer"))?;
    if same_secret(secret, &app.local_node_token) {
        return Ok(Authority { token: local_node(), seen: None, reason: None, condition: None });
    }
    let hash = digest(&SHA256, secret.as_bytes()).as_ref().to_vec();
    let look_up =
        |lane| async move { app.control.in_lane(lane).glance().await?.token_with_secret(secret).await };
    let found = match app.staff_secrets.get(&hash) {
        Some(shared) => shared.run(look_up(Lane::Staff)).await?,
        None => {
            let _turn = app.admission.address_turn(connection).await;
            look_up(Lane::Public).await?
        }
    };
    let (token, seen) = found.unzip();
    let token = working(token);
    if token.as_ref().is_ok_and(|token| lane(token) == Lane::Staff) {
        app.staff_secrets.add(hash);
    } else {
        app.staff_secrets.remove(&hash);
    }
    Ok(Authority { token: token?, seen, reason: None, condition: None })
}

/// Takes the same time wherever they differ.
fn same_secret(given: &str, known: &str) -> bool {
    let difference =
        given.bytes().zip(known.bytes()).fold(0, |all, (a, b)| std::hint::black_box(all | (a ^ b)));
    given.len() == known.len() && difference == 0
}

/// The token of the nodes in the API's own process. It is never stored.
fn local_node() -> Token {
    Token { id: "local".to_owned(), ..Token::unstored(Role::Node) }
}
