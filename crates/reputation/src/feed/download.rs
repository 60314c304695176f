//! A feed at a URL. One replica at a time downloads it, and the others read the copy that it keeps for them.

use std::{
    error::Error,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use reqwest::{Url, header::EXPIRES};
use tracing::warn;

use super::{Content, MAX_BYTES, Reading, content, off_thread, too_large};
use crate::{Broken, KeptCopy, SharedState, parse::http_date};

const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
/// The shared state is asked at most this often while a download is due.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Download {
    name: String,
    url: Url,
    /// A good copy is replaced after this long.
    period: SignedDuration,
    /// No two downloads begin closer together than this, whether or not they succeed.
    gap: SignedDuration,
    latest: Mutex<Option<Reading>>,
    /// Locked while refreshing, so that this is done once however many wait for it.
    progress: tokio::sync::Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    polled_at: Option<Instant>,
    /// The newest copy that could be read.
    copy: Option<Arc<Content>>,
    /// Why the latest download failed, unless a newer copy has come since.
    failure: Option<Broken>,
}

impl Download {
    pub(crate) fn new(name: &str, url: Url, interval: SignedDuration, gap: SignedDuration) -> Self {
        let (latest, progress) = Default::default();
        Self { name: name.to_owned(), url, period: interval.max(gap), gap, latest, progress }
    }

    /// The latest reading. This waits for a download only if there has been no reading at all.
    pub(super) async fn at_hand(self: &Arc<Self>, shared: &Arc<dyn SharedState>) -> Reading {
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match latest {
            Some(reading) => reading,
            None => self.current(shared).await,
        }
    }

    /// The latest reading, after a download if one is due.
    pub(super) async fn current(self: &Arc<Self>, shared: &Arc<dyn SharedState>) -> Reading {
        let (this, shared) = (self.clone(), shared.clone());
        // In a task of its own, a download that has been claimed is not lost when its caller stops waiting.
        let refreshing = tokio::spawn(async move {
            let mut progress = this.progress.lock().await;
            let reading = this.refresh(&mut progress, &*shared).await;
            *this.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(reading.clone());
            reading
        });
        refreshing.await.map_err(|error| Broken(error.to_string()))?
    }

    async fn refresh(&self, progress: &mut Progress, shared: &dyn SharedState) -> Reading {
        let poll = POLL.min(self.period.unsigned_abs());
        if self.is_due(progress) && progress.polled_at.is_none_or(|at| at.elapsed() >= poll) {
            if let Err(why) = self.renew(progress, shared).await {
                progress.failure = Some(why);
            }
            progress.polled_at = Some(Instant::now());
        }
        // A replica does not hear of another's failed downloads, and sees only that no new copy comes.
        let overdue = self.period * 2 + SignedDuration::from_secs(FETCH_TIMEOUT.as_secs() as i64);
        match (&progress.failure, &progress.copy) {
            (Some(why), _) => Err(why.clone()),
            (None, Some(copy)) if age(copy) <= overdue => Ok(copy.clone()),
            (None, Some(copy)) => {
                Err(Broken(format!("no download has succeeded since {:.0}", copy.obtained_at)))
            }
            (None, None) => Err(Broken(format!(
                "it has no copy yet: a download is under way or has failed, and only one is made in {:#}",
                self.gap
            ))),
        }
    }

    fn is_due(&self, progress: &Progress) -> bool {
        progress.copy.as_deref().is_none_or(|copy| age(copy) >= self.period)
    }

    /// Takes a newer copy from the shared state, or else from the list's server if that is allowed now.
    async fn renew(&self, progress: &mut Progress, shared: &dyn SharedState) -> Result<(), Broken> {
        let unavailable = |why| Broken(format!("the database has failed: {why}"));
        let newer_than = progress.copy.as_ref().map(|copy| copy.obtained_at);
        if let Some(kept) = shared.kept_copy(&self.name, newer_than).await.map_err(unavailable)? {
            // A copy that another release kept may be unreadable here, and must not stop the next download.
            match self.read(kept).await {
                Ok((content, _)) => (progress.copy, progress.failure) = (Some(content), None),
                Err(why) => progress.failure = Some(why),
            }
        }
        if self.is_due(progress) && shared.claim_download(&self.name, self.gap).await.map_err(unavailable)? {
            let (content, copy) = self.read(fetch(&self.url).await?).await?;
            (progress.copy, progress.failure) = (Some(content), None);
            if let Err(why) = shared.keep_copy(&self.name, copy).await {
                warn!("could not keep the copy of blocklist {} for the other replicas: {why}", self.name);
            }
        }
        Ok(())
    }

    async fn read(&self, copy: KeptCopy) -> Result<(Arc<Content>, KeptCopy), Broken> {
        let name = self.name.clone();
        off_thread(move || Ok((content(&name, &copy.body, copy.fetched_at, copy.expires_at)?, copy))).await
    }
}

fn age(copy: &Content) -> SignedDuration {
    Timestamp::now().duration_since(copy.obtained_at)
}

async fn fetch(url: &Url) -> Result<KeptCopy, Broken> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Broken(format!("the download failed: {}", causes.last().unwrap_or(&error)))
    };
    let fetched_at = Timestamp::now();
    let client = glacis_client::http_client(url).map_err(|error| Broken(error.to_string()))?;
    let mut response = client.get(url.clone()).timeout(FETCH_TIMEOUT).send().await.map_err(failed)?;
    if response.status() != reqwest::StatusCode::OK {
        return Err(Broken(format!("its server answered {}", response.status())));
    }
    // Servers send a date long past to mean "do not cache" (RFC 9111, 5.3), which says nothing of the list's age.
    let expires = response.headers().get(EXPIRES).and_then(|date| http_date(date.to_str().ok()?));
    let expires_at = expires.filter(|at| *at > fetched_at);
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if body.len() + chunk.len() > MAX_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(KeptCopy { fetched_at, expires_at, body })
}
