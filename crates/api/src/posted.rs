//! A POST that creates something, and so honours `Idempotency-Key`.

use axum::{
    extract::{FromRequest, Request},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use glacis_control::{Change, Wanted};
use glacis_wire::problem::Code;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    App,
    caller::Caller,
    failure::{Failure, Reply, internal},
    request::{MAX_BODY, read_json, typed},
};

/// The body, and the means to carry it out once.
pub(crate) struct Posted<T, const LIMIT: usize = MAX_BODY>(pub(crate) T, pub(crate) Once);

/// The key and what it was used for, if the request has one.
pub(crate) struct Once(Option<(String, String)>);

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest<App> for Posted<T, LIMIT> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &App) -> Reply<Self> {
        let (key, path) = (key_of(&request)?, request.uri().path().to_owned());
        let text = read_json(request, LIMIT).await?;
        let value = typed(&text)?;
        let Some(key) = key else { return Ok(Self(value, Once(None))) };
        // A retry may order and space its fields otherwise. The body has the route's shape, so this tree is small.
        let mut object: serde_json::Value = typed(&text)?;
        object.sort_all_objects();
        Ok(Self(value, Once(Some((key, format!("{path} {object}"))))))
    }
}

fn key_of(request: &Request) -> Reply<Option<String>> {
    let Some(header) = request.headers().get("idempotency-key") else { return Ok(None) };
    match header.to_str() {
        Ok(key) if (1..=255).contains(&key.len()) => Ok(Some(key.to_owned())),
        _ => Err(Code::BadParameter.because("an Idempotency-Key has 1 to 255 ASCII characters").into()),
    }
}

fn created(json: String) -> Response {
    (StatusCode::CREATED, [(CONTENT_TYPE, "application/json")], json).into_response()
}

impl Once {
    /// Starts the change, or ends the request with the reply that it got before.
    pub(crate) async fn begin(&self, caller: &Caller) -> Reply<Change> {
        let mut change = caller.change().await?;
        if let Some((key, request)) = &self.0
            && let Some(reply) = change.earlier_reply(key, request).await?
        {
            // The first request may be waiting for the same commit.
            change.commit().await?;
            let replay = ([("idempotent-replayed", "true")], created(reply));
            return Err(Failure::Replay(Box::new(replay.into_response())));
        }
        Ok(change)
    }

    /// Commits the change together with its reply.
    pub(crate) async fn commit(&self, change: Change, made: impl Serialize) -> Reply<Response> {
        let reply = serde_json::to_string(&made).map_err(|error| internal(&error))?;
        self.commit_text(change, reply).await
    }

    /// Carries out `work`, which takes the `wanted` addresses, once the blocklists have been asked about them.
    pub(crate) async fn deliver<R: Sync + ?Sized, T: Serialize>(
        &self,
        caller: &Caller,
        wanted: Wanted<'_>,
        request: &R,
        work: for<'a> fn(&'a mut Change, &'a R) -> BoxFuture<'a, glacis_control::Result<T>>,
    ) -> Reply<Response> {
        let mut delivery = caller.app.blocklists.deliver(wanted).await?;
        loop {
            let mut change = self.begin(caller).await?;
            delivery.restrict(&mut change).await?;
            match work(&mut change, request).await {
                Ok(made) => return self.commit(change, made).await,
                Err(error) => {
                    drop(change);
                    delivery.recover_from(error).await?;
                }
            }
        }
    }

    async fn commit_text(&self, mut change: Change, reply: String) -> Reply<Response> {
        if let Some((key, request)) = &self.0 {
            change.keep_reply(key, request, &reply).await?;
        }
        change.commit().await?;
        Ok(created(reply))
    }
}
