//! Filter rules.

use axum::{Json, http::StatusCode, response::Response};
use glacis_control::Scope;
use glacis_store::Db;
use glacis_wire::{
    api::{
        Page, Paging,
        rule::{NewRule, Rule, RuleFilter},
    },
    problem::Problem,
};

use super::{Routes, done};
use crate::{
    caller::{Caller, Operator, Owner},
    failure::Reply,
    posted::Posted,
    request::{At, Listing, Paged},
    subject::{LeaseId, SiteId},
};

/// Holds the longest list of the longest prefixes, indented.
const MAX_BODY: usize = 8 << 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(handlers!(list_rules))
        .routes(handlers!(create_site_rule[RuleLimit]))
        .routes(handlers!(lease_rules, create_lease_rule[RuleLimit | LeaseEnded]))
        .routes(handlers!(get_rule, delete_rule))
        .routes(handlers!(rule_prefixes))
}

/// A customer knows only of the rules that it wrote.
async fn visible(caller: &Caller, db: &mut Db, id: &str) -> Reply<Rule> {
    let rule = db.rule(id).await?;
    let author = match rule.lease.as_ref().filter(|_| rule.by_customer) {
        Some(lease) => Some(db.lease(lease).await?.customer),
        None => None,
    };
    if caller.sees(author.as_deref()) { Ok(rule) } else { Err(Problem::not_found("rule", id).into()) }
}

/// List the rules that operators and customers wrote
#[utoipa::path(get, path = "/v1/rules", tag = "rules", params(RuleFilter, Paging), responses((status = 200, body = Page<Rule>)))]
async fn list_rules(
    caller: Operator,
    Listing(mut filter, paging): Listing<RuleFilter>,
) -> Reply<Json<Page<Rule>>> {
    caller.resolve_lease(&mut filter.lease).await?;
    Ok(Json(caller.read().await?.rules(&filter, &paging).await?))
}

/// Add a rule for every pool address of a site
#[utoipa::path(post, path = "/v1/sites/{id}/rules", tag = "rules", request_body = NewRule, responses((status = 201, body = Rule)))]
async fn create_site_rule(
    caller: Operator,
    SiteId(id): SiteId,
    Posted(new, once): Posted<NewRule, MAX_BODY>,
) -> Reply<Response> {
    let mut change = once.begin(&caller).await?;
    let rule = change.create_rule(Scope::Site(&id), &new).await?;
    once.commit(change, rule).await
}

/// List a lease's rules; for a customer, those that it wrote
#[utoipa::path(get, path = "/v1/leases/{id}/rules", tag = "rules", params(Paging), responses((status = 200, body = Page<Rule>)))]
async fn lease_rules(caller: Owner, LeaseId(id): LeaseId, Paged(paging): Paged) -> Reply<Json<Page<Rule>>> {
    let mut db = caller.read().await?;
    let filter =
        RuleFilter { site: None, lease: Some(id), by_customer: caller.token.customer.as_ref().map(|_| true) };
    Ok(Json(db.rules(&filter, &paging).await?))
}

/// Add a rule for a lease
///
/// A customer can allow inbound traffic, from named sources or on named ports.
#[utoipa::path(post, path = "/v1/leases/{id}/rules", tag = "rules", request_body = NewRule, responses((status = 201, body = Rule)))]
async fn create_lease_rule(
    caller: Owner,
    LeaseId(id): LeaseId,
    Posted(new, once): Posted<NewRule, MAX_BODY>,
) -> Reply<Response> {
    let mut change = once.begin(&caller).await?;
    let scope = Scope::Lease { id: &id, by_customer: caller.token.customer.is_some() };
    let rule = change.create_rule(scope, &new).await?;
    once.commit(change, rule).await
}

/// Show a rule
#[utoipa::path(get, path = "/v1/rules/{id}", tag = "rules", responses((status = 200, body = Rule)))]
async fn get_rule(caller: Owner, At(id): At) -> Reply<Json<Rule>> {
    Ok(Json(visible(&caller, &mut caller.read().await?, &id).await?))
}

/// All of a rule's prefixes, one to a line
#[utoipa::path(get, path = "/v1/rules/{id}/prefixes", tag = "rules", responses((status = 200, body = String, content_type = "text/plain")))]
async fn rule_prefixes(caller: Owner, At(id): At) -> Reply<String> {
    let mut db = caller.read().await?;
    visible(&caller, &mut db, &id).await?;
    Ok(db.rule_prefixes(&id).await?)
}

/// Delete a rule
#[utoipa::path(delete, path = "/v1/rules/{id}", tag = "rules", responses((status = 204)))]
async fn delete_rule(caller: Owner, At(id): At) -> Reply<StatusCode> {
    let mut change = caller.change().await?;
    visible(&caller, &mut change, &id).await?;
    change.delete_rule(&id).await?;
    done(change).await
}
