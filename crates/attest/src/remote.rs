//! `enrol` and `submit`: this machine's dealings with the operator's API.

use std::{
    fs::{self, DirBuilder},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use glacis_client::{Call, Client, Method};
use glacis_evidence::{
    Report, SecretKey, Verdict,
    api::{Attestation, MachineKey, Nonce},
    attestation::Statement,
    render,
};
use glacis_wire::api::token::{IssuedToken, Token};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{Outcome, input};

#[derive(clap::Args)]
pub(crate) struct Enrol {
    /// The API; several are separated by commas
    #[arg(long, env = "GLACIS_URL", value_delimiter = ',', required = true)]
    url: Vec<String>,
    /// The one-time token from `glacis attestation token`
    #[arg(long, env = "GLACIS_TOKEN", hide_env_values = true)]
    token: String,
    #[command(flatten)]
    state: State,
}

#[derive(clap::Args)]
pub(crate) struct Submit {
    /// Output of all_reduce_perf on this machine, to be judged too
    #[arg(long, value_name = "FILE")]
    all_reduce: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    input: input::Input,
}

#[derive(clap::Args)]
struct State {
    /// Where this machine's key and token are kept
    #[arg(long, value_name = "DIR", env = "GLACIS_ATTEST_STATE", default_value = "/var/lib/glacis-attest")]
    state_dir: PathBuf,
}

impl State {
    fn file(&self) -> PathBuf {
        self.state_dir.join("enrolment.json")
    }
}

#[derive(Serialize, Deserialize)]
struct Enrolment {
    urls: Vec<String>,
    machine: String,
    token: String,
    secret_key: String,
}

pub(crate) fn enrol(args: Enrol) -> Result<Outcome> {
    // The file is made first, with mode 0600, so that a folder that cannot be written does not waste the token.
    let directory = &args.state.state_dir;
    let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let mut file = created.and_then(|()| NamedTempFile::new_in(directory)).with_context(|| {
        format!("cannot write in {}; choose another with --state-dir", directory.display())
    })?;
    let api = Api::new(args.url.clone(), args.token)?;
    let machine = api.call::<Token>(Call::new(Method::GET, &["whoami"]))?.machine;
    let machine =
        machine.context("the token is not a machine's; make one with `glacis attestation token`")?;
    let key = SecretKey::from_seed(rand::random());
    let body = json!(MachineKey { public_key: key.public() });
    let issued: IssuedToken =
        api.call(Call::new(Method::POST, &["machines", &machine, "enrol"]).body(&body))?;
    let text = format!("Enrolled as machine {machine}, with the key {}.\n", key.public());
    let enrolment = Enrolment { urls: args.url, machine, token: issued.token, secret_key: key.to_hex() };
    let path = args.state.file();
    file.write_all(&serde_json::to_vec_pretty(&enrolment)?)
        .and_then(|()| file.as_file().sync_all())
        .and_then(|()| Ok(file.persist(&path).map(drop)?))
        .with_context(|| format!("cannot write {}; enrol again with a new token", path.display()))?;
    Ok(Outcome { text, verdict: Verdict::Pass })
}

pub(crate) fn submit(args: &Submit) -> Result<Outcome> {
    let path = args.state.file();
    let unusable = || format!("cannot use {}; run `glacis-attest enrol`", path.display());
    let Enrolment { urls, machine, token, secret_key } =
        serde_json::from_slice(&fs::read(&path).with_context(unusable)?).with_context(unusable)?;
    let key = SecretKey::from_hex(&secret_key).with_context(unusable)?;
    let runs = args.all_reduce.as_deref().map(input::saved).transpose()?;
    let api = Api::new(urls, token)?;
    let Nonce { nonce, .. } = api.call(Call::new(Method::POST, &["machines", &machine, "nonce"]))?;
    let mut evidence = args.input.statement()?;
    if let Some(saved) = runs {
        ensure!(!saved.1.all_reduce.is_empty(), "{} holds no run of all_reduce_perf", saved.0);
        glacis_evidence::merge(&[("this machine".to_owned(), evidence.clone()), saved.clone()])?;
        // Only the runs are taken from this file, so the source that the statement names stays true.
        evidence.all_reduce.extend(saved.1.all_reduce);
    }
    let call = Call::new(Method::POST, &["machines", &machine, "attest"]);
    let signed = Statement { machine, nonce, evidence }.sign(&key);
    let attestation: Attestation = api.call(call.body(&signed))?;
    if args.json {
        return Outcome::json(&attestation, attestation.verdict);
    }
    let Attestation { id, sku, verdict, checks, gpus_added, gpus_removed, .. } = attestation;
    let mut text = render::report(&Report { sku, verdict, checks });
    text.extend(gpus_added.iter().map(|uuid| format!("{uuid} is new since the last attestation.\n")));
    text.extend(gpus_removed.iter().map(|uuid| format!("{uuid} is gone since the last attestation.\n")));
    Ok(Outcome { text: text + &format!("Recorded as {id}.\n"), verdict })
}

/// The client, for a program that is otherwise not asynchronous.
struct Api {
    client: Client,
    runtime: tokio::runtime::Runtime,
}

impl Api {
    fn new(urls: Vec<String>, token: String) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client: Client::new(urls, token)?, runtime })
    }

    fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        Ok(self.runtime.block_on(self.client.call(&call))?)
    }
}
