//! One call to the API, and how its answer is shown.

use std::{
    fs,
    io::{self, ErrorKind, IsTerminal, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use glacis_client::{Call, Client, Method};
use glacis_wire::api::{Page, Paging};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Options, effective, network,
    table::{self, Columns, printable},
};

const FOLLOW_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Plan {
    call: Call,
    view: View,
    /// What is wrong with the options, in which case no call is made.
    mistake: Option<String>,
    question: Option<String>,
    /// A field that must be true, and the error if it is not.
    required: Option<(&'static str, &'static str)>,
    /// Rewrites an item of a list for its row in the table.
    prepare_row: fn(&mut Value),
}

/// The fields that are named in `--clear`.
pub(super) struct Clear {
    names: Vec<String>,
    mistake: Option<String>,
}

impl Clear {
    /// A field of a PATCH: left out, set to `value`, or cleared.
    pub(super) fn field<T>(&mut self, name: &str, value: Option<T>) -> Option<Option<T>> {
        if !self.names.iter().any(|cleared| cleared == name) {
            return value.map(Some);
        }
        if value.is_some() {
            self.mistake = Some(format!("{name} is both set and named in --clear; give only one"));
        }
        Some(None)
    }
}

enum View {
    /// Each field on a line.
    Fields,
    /// A table of all the pages of a list, or of its first items.
    Table(Columns, Option<u32>),
    /// The items of a list whose cursor is an item's `id`, as they appear.
    Follow(Columns, Option<String>),
    /// As a function writes it.
    Text(fn(&Value) -> String),
    /// The same for a list. The function gets the first page, with the items of all.
    ListText(fn(&Value) -> String),
    /// For an answer with no body.
    Done(String),
    /// Text that the API has laid out, such as CSV.
    Verbatim,
    /// Plain text, with one item on each line.
    Lines,
    /// A file to save; `-` is standard output.
    File(PathBuf),
    /// A machine's configuration files, printed as they are or written into a folder.
    ConfigFiles(Option<PathBuf>),
}

impl Plan {
    fn new(method: Method, path: &[&str]) -> Self {
        Self {
            call: Call::new(method, path),
            view: View::Fields,
            mistake: None,
            question: None,
            required: None,
            prepare_row: effective::qualify_row,
        }
    }

    fn with_body(mut self, body: &impl Serialize) -> Self {
        self.call = self.call.body(body);
        self
    }

    pub(super) fn get(path: &[&str]) -> Self {
        Self::new(Method::GET, path)
    }

    pub(super) fn list(path: &[&str], columns: Columns) -> Self {
        Self { view: View::Table(columns, None), ..Self::get(path) }
    }

    pub(super) fn first(count: u32, path: &[&str], columns: Columns) -> Self {
        Self { view: View::Table(columns, Some(count)), ..Self::get(path) }
    }

    pub(super) fn follow(after: Option<String>, path: &[&str], columns: Columns) -> Self {
        Self { view: View::Follow(columns, after), ..Self::get(path) }
    }

    pub(super) fn lines(path: &[&str]) -> Self {
        Self { view: View::Lines, ..Self::get(path) }
    }

    pub(super) fn verbatim(path: &[&str]) -> Self {
        Self { view: View::Verbatim, ..Self::get(path) }
    }

    pub(super) fn save(path: &[&str], file: PathBuf) -> Self {
        Self { view: View::File(file), ..Self::get(path) }
    }

    pub(super) fn config_files(path: &[&str], dir: Option<PathBuf>) -> Self {
        Self { view: View::ConfigFiles(dir), ..Self::get(path) }
    }

    pub(super) fn post(path: &[&str], body: &impl Serialize) -> Self {
        Self::new(Method::POST, path).with_body(body)
    }

    pub(super) fn put(path: &[&str], body: &impl Serialize) -> Self {
        Self::new(Method::PUT, path).with_body(body)
    }

    pub(super) fn patch(path: &[&str], body: &impl Serialize) -> Self {
        Self::new(Method::PATCH, path).with_body(body)
    }

    /// A PATCH whose fields can be named in `--clear`.
    pub(super) fn patch_clearing<T: Serialize>(
        path: &[&str],
        clear: Vec<String>,
        body: impl FnOnce(&mut Clear) -> T,
    ) -> Self {
        let mut clear = Clear { names: clear, mistake: None };
        let plan = Self::patch(path, &body(&mut clear));
        Self { mistake: clear.mistake, ..plan }
    }

    pub(super) fn delete(path: &[&str], done: String) -> Self {
        Self { view: View::Done(done), ..Self::new(Method::DELETE, path) }
    }

    pub(super) fn query(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.call = self.call.query(name, value);
        self
    }

    pub(super) fn shown_by(self, write: fn(&Value) -> String) -> Self {
        let view =
            if matches!(self.view, View::Table(..)) { View::ListText(write) } else { View::Text(write) };
        Self { view, ..self }
    }

    pub(super) fn rows_by(self, prepare_row: fn(&mut Value)) -> Self {
        Self { prepare_row, ..self }
    }

    /// Shows the answer, and then fails unless its `field` is true.
    pub(super) fn require(self, field: &'static str, otherwise: &'static str) -> Self {
        Self { required: Some((field, otherwise)), ..self }
    }

    /// Marks the plan as destructive.
    pub(super) fn ask(self, question: String) -> Self {
        Self { question: Some(question), ..self }
    }

    pub(super) async fn carry_out(self, options: &Options) -> Result<()> {
        if let Some(mistake) = self.mistake {
            bail!(mistake);
        }
        let client = options.client()?;
        if let Some(question) = &self.question {
            options.confirm(question)?;
        }
        let call = self.call.reason(options.why.clone()).idempotency_key(options.idempotency_key.clone());
        let mut answer = match &self.view {
            View::Follow(columns, after) => {
                return follow(&client, &call, columns, after.clone(), options).await;
            }
            View::File(file) if file == Path::new("-") => {
                ensure!(!io::stdout().is_terminal(), "the answer is not text: send it to a file or a pipe");
                return print(&download(&client, &call).await?).map(drop);
            }
            View::File(file) => {
                let bytes = download(&client, &call).await?;
                fs::write(file, &bytes).with_context(|| format!("could not write {}", file.display()))?;
                json!({"file": file.to_string_lossy(), "bytes": bytes.len()})
            }
            View::ConfigFiles(dir) => {
                let files = String::from_utf8(download(&client, &call).await?)?;
                let (text, value) = network::deliver(&files, dir.as_deref())?;
                return print(&if options.json { format!("{value:#}\n") } else { text }).map(drop);
            }
            View::Verbatim => return print(&download(&client, &call).await?).map(drop),
            View::Lines => {
                json!({"items": Vec::from_iter(String::from_utf8(download(&client, &call).await?)?.lines())})
            }
            View::Table(_, limit) => json!(pages(&client, &call, *limit).await?),
            View::ListText(_) => {
                let mut first: Value = send(&client, &call).await?;
                if !first["next_cursor"].is_null() {
                    first["items"] = pages(&client, &call, None).await?.items.into();
                    first["next_cursor"] = Value::Null;
                }
                first
            }
            View::Fields | View::Text(_) | View::Done(_) => send(&client, &call).await?,
        };
        let text = match self.view {
            _ if options.json && answer.is_null() => "{}\n".to_owned(),
            _ if options.json => format!("{answer:#}\n"),
            View::Fields | View::File(_) | View::ConfigFiles(_) | View::Verbatim => {
                effective::qualify(&mut answer);
                table::fields(&answer)
            }
            View::Lines => (answer["items"].as_array().into_iter().flatten())
                .map(|line| printable(line.as_str().unwrap_or_default()) + "\n")
                .collect(),
            View::Text(write) | View::ListText(write) => write(&answer),
            View::Table(columns, _) | View::Follow(columns, _) => {
                answer["items"].as_array_mut().into_iter().flatten().for_each(self.prepare_row);
                table::table(columns, &answer["items"])
            }
            View::Done(message) => printable(&message) + "\n",
        };
        print(&text)?;
        match self.required {
            Some((field, otherwise)) if answer[field] != true => Err(anyhow!(otherwise)),
            _ => Ok(()),
        }
    }
}

pub(super) async fn send<T: serde::de::DeserializeOwned>(client: &Client, call: &Call) -> Result<T> {
    client.call(call).await.map_err(explained)
}

async fn download(client: &Client, call: &Call) -> Result<Vec<u8>> {
    client.download(call).await.map_err(explained)
}

pub(super) fn explained(error: glacis_client::Error) -> anyhow::Error {
    match error.problem() {
        Some(problem) => anyhow!("{} ({})", printable(&problem.detail), printable(&problem.code)),
        None => error.into(),
    }
}

async fn page(client: &Client, call: &Call, cursor: Option<&String>, size: u32) -> Result<Page<Value>> {
    send(client, &call.clone().query("cursor", cursor).query("limit", Some(size))).await
}

/// All of a list as one page, or its first `limit` items.
pub(super) async fn pages(client: &Client, call: &Call, limit: Option<u32>) -> Result<Page<Value>> {
    let mut all = Page { items: Vec::new(), next_cursor: None };
    loop {
        let wanted = limit.unwrap_or(u32::MAX).saturating_sub(all.items.len() as u32);
        let next = page(client, call, all.next_cursor.as_ref(), wanted.min(Paging::MAX_LIMIT)).await?;
        let enough = next.items.len() as u32 >= wanted;
        all.items.extend(next.items);
        all.next_cursor = next.next_cursor;
        if enough || all.next_cursor.is_none() {
            return Ok(all);
        }
    }
}

async fn follow(
    client: &Client,
    call: &Call,
    columns: Columns,
    mut after: Option<String>,
    options: &Options,
) -> Result<()> {
    loop {
        let next = page(client, call, after.as_ref(), Paging::MAX_LIMIT).await?;
        for item in next.items {
            let line = if options.json { item.to_string() } else { table::cells(columns, &item).join("  ") };
            if !print(&(line + "\n"))? {
                return Ok(());
            }
            after = Some(item["id"].to_string());
        }
        if next.next_cursor.is_none() {
            tokio::time::sleep(FOLLOW_EVERY).await;
        }
    }
}

/// Prints, and tells whether anyone is still reading.
pub(super) fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<bool> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        written => Ok(written.map(|()| true)?),
    }
}
