//! Keeps a feed from a file or a URL in memory.

use std::{
    error::Error,
    fs::{self, File, Metadata},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use glacis_model::{net::Unit, period::Period};
use glacis_wire::api::blocklist::Outcome;
use jiff::Timestamp;
use reqwest::{Url, header::LAST_MODIFIED};

use crate::{
    Answer, Answers, Broken, Edition,
    list::List,
    parse::{http_date, parse},
};

const MAX_BYTES: usize = 256 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(120);
const REFETCH_BROKEN: Duration = Duration::from_secs(300);
/// A feed of at least this many entries is taken as cut off when it loses over half of them at once.
const SHRINK_GUARD: u64 = 100;

pub(crate) enum Origin {
    File(PathBuf),
    Url(Url),
}

pub(crate) struct Feed {
    origin: Origin,
    interval: Duration,
    max_age: Period,
    latest: Mutex<Option<Arc<Reading>>>,
    /// Held while reading, so that the feed is read once however many wait for it.
    reading: tokio::sync::Mutex<()>,
}

/// One attempt to read the feed.
struct Reading {
    at: Instant,
    stamp: Option<Stamp>,
    content: Result<Content, Broken>,
}

struct Content {
    list: List,
    checksum: u32,
    read_at: Timestamp,
    made_at: Option<Timestamp>,
}

/// What changes when a file does.
type Stamp = (u64, u64, i64, i64);

fn stamp(file: &Metadata) -> Stamp {
    (file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

impl Feed {
    pub(crate) fn new(origin: Origin, interval: Period, max_age: Period) -> Self {
        Self {
            origin,
            interval: interval.duration(),
            max_age,
            latest: Mutex::default(),
            reading: Default::default(),
        }
    }

    pub(crate) async fn tend(&self, entries: Option<u64>) -> Result<Edition, Broken> {
        let reading = self.current().await;
        let content = self.trusted(&reading, entries)?;
        Ok(Edition { entries: content.list.entries, checksum: content.checksum })
    }

    pub(crate) async fn check(&self, units: &[Unit], entries: Option<u64>) -> Result<Answers, Broken> {
        let (asked_at, is_url) = (Timestamp::now(), matches!(self.origin, Origin::Url(_)));
        // A download is left to `tend`, so that no lease waits for one but the first.
        let reading = match self.latest().filter(|_| is_url) {
            Some(reading) => reading,
            None => self.current().await,
        };
        let content = self.trusted(&reading, entries)?;
        let listed = |reason| Answer { outcome: Outcome::Listed, reason: Some(reason) };
        let each =
            units.iter().map(|unit| Ok(content.list.reason(*unit).map_or(Answer::CLEAN, listed))).collect();
        Ok(Answers { as_of: if is_url { content.read_at } else { asked_at }, each })
    }

    fn trusted<'a>(&self, reading: &'a Reading, entries: Option<u64>) -> Result<&'a Content, Broken> {
        let content = reading.content.as_ref().map_err(Broken::clone)?;
        let (limit, now) = (self.max_age.signed(), content.list.entries);
        if let Some(made) =
            content.made_at.filter(|made| !limit.is_zero() && *made < Timestamp::now() - limit)
        {
            return Err(Broken(format!(
                "it is stale: it dates from {made:.0}, and max_age is {}",
                self.max_age
            )));
        }
        match entries {
            Some(before) if before >= SHRINK_GUARD && now < before / 2 => Err(Broken(format!(
                "it may be cut off: it shrank from {before} entries to {now}; if that is right, resume it"
            ))),
            _ => Ok(content),
        }
    }

    fn latest(&self) -> Option<Arc<Reading>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The latest reading, or a new one if the file has changed or the download is due.
    async fn current(&self) -> Arc<Reading> {
        let _alone = self.reading.lock().await;
        let stamp = match &self.origin {
            Origin::File(path) => tokio::fs::metadata(path).await.ok().as_ref().map(stamp),
            Origin::Url(_) => None,
        };
        let still_good = |last: &Arc<Reading>| match (&self.origin, &last.content) {
            (Origin::File(_), Ok(_)) => last.stamp == stamp,
            (Origin::Url(_), Ok(_)) => last.at.elapsed() < self.interval,
            (_, Err(_)) => last.stamp == stamp && last.at.elapsed() < self.interval.min(REFETCH_BROKEN),
        };
        if let Some(last) = self.latest().filter(still_good) {
            return last;
        }
        let content = self.read().await;
        let reading = Arc::new(Reading { at: Instant::now(), stamp, content });
        *self.latest.lock().unwrap_or_else(PoisonError::into_inner) = Some(reading.clone());
        reading
    }

    async fn read(&self) -> Result<Content, Broken> {
        let read_at = Timestamp::now();
        let work = match &self.origin {
            Origin::File(path) => {
                let path = path.clone();
                tokio::task::spawn_blocking(move || content(read_file(&path)?, read_at))
            }
            Origin::Url(url) => {
                let fetched = fetch(url).await?;
                tokio::task::spawn_blocking(move || content(fetched, read_at))
            }
        };
        work.await.map_err(|error| Broken(error.to_string()))?
    }
}

/// A feed's bytes, and when the file system or the server says they last changed.
type Fetched = (Vec<u8>, Option<Timestamp>);

fn content((bytes, modified): Fetched, read_at: Timestamp) -> Result<Content, Broken> {
    let text = glacis_model::text::decode(&bytes).map_err(|error| Broken(error.to_string()))?;
    let parsed = parse(&text)?;
    Ok(Content {
        list: parsed.list,
        checksum: crc32fast::hash(&bytes),
        read_at,
        made_at: parsed.date.or(modified),
    })
}

fn too_large() -> Broken {
    Broken(format!("it is larger than {} MiB", MAX_BYTES >> 20))
}

fn read_file(path: &Path) -> Result<Fetched, Broken> {
    let unreadable = |error| Broken(format!("its file cannot be read: {error}"));
    let before = fs::metadata(path).map_err(unreadable)?;
    if !before.is_file() {
        return Err(Broken("its file is not a regular file".to_owned()));
    }
    if before.len() > MAX_BYTES as u64 {
        return Err(too_large());
    }
    let (file, mut bytes) =
        (File::open(path).map_err(unreadable)?, Vec::with_capacity(before.len() as usize));
    (&file).take(MAX_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    let after = file.metadata().map_err(unreadable)?;
    if after.len() != bytes.len() as u64 {
        return Err(Broken("its file is being written".to_owned()));
    }
    Ok((bytes, Timestamp::from_second(after.mtime()).ok()))
}

async fn fetch(url: &Url) -> Result<Fetched, Broken> {
    let failed = |error: reqwest::Error| {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Broken(format!("the download failed: {}", causes.last().unwrap_or(&error)))
    };
    let client = glacis_client::http_client(url).map_err(|error| Broken(error.to_string()))?;
    let mut response = client.get(url.clone()).timeout(FETCH_TIMEOUT).send().await.map_err(failed)?;
    if response.status() != reqwest::StatusCode::OK {
        return Err(Broken(format!("its server answered {}", response.status())));
    }
    let modified = response.headers().get(LAST_MODIFIED).and_then(|date| http_date(date.to_str().ok()?));
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        if bytes.len() + chunk.len() > MAX_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok((bytes, modified))
}
