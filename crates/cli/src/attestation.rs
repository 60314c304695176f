//! `glacis attestation`.

use clap::Subcommand;
use glacis_evidence::{Report, render};
use glacis_wire::api::Empty;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Plan,
    table::{self, Columns, printable},
};

const COLUMNS: Columns = &["id", "created_at", "machine", "sku", "verdict", "gpus_changed", "lease"];
const GPU_COLUMNS: Columns = &["index", "name", "memory_mib", "uuid", "nvlinks"];

#[derive(Subcommand)]
#[command(after_help = "Examples:
  glacis attestation token n1
  glacis attestation list --gpus-changed
  glacis attestation show ATTESTATION
  glacis attestation hardware ATTESTATION --json
  glacis attestation certificate --lease LEASE > certificate.json
  glacis attestation certificate ATTESTATION > certificate.json
  glacis attestation key
  glacis attestation rotate-key")]
pub(crate) enum Verb {
    /// Make the one-time token with which a machine runs `glacis-attest enrol`
    Token { machine: String },
    /// List attestations, the newest first
    List {
        #[arg(long)]
        machine: Option<String>,
        #[arg(long)]
        lease: Option<String>,
        #[arg(long)]
        customer: Option<String>,
        #[arg(long, value_parser = ["pass", "fail", "unknown"])]
        verdict: Option<String>,
        /// Only those whose GPUs differ from the machine's last
        #[arg(long)]
        gpus_changed: bool,
    },
    /// Show an attestation, with each check
    Show { id: String },
    /// List the GPUs of an attestation, each with its NVLinks to the others
    Hardware { id: String },
    /// Print a certificate, for `glacis-attest verify`
    #[group(required = true, multiple = false)]
    Certificate {
        /// An attestation
        id: Option<String>,
        /// The newest for this lease's machine
        #[arg(long)]
        lease: Option<String>,
    },
    /// Print the public key that signs certificates
    Key {
        /// Also the retired keys, after commas, as `glacis-attest verify --key` takes them
        #[arg(long)]
        all: bool,
    },
    /// Sign certificates with a new key from now on, and print it
    RotateKey,
}

impl From<Verb> for Plan {
    fn from(verb: Verb) -> Self {
        match verb {
            Verb::Token { machine } => Self::post(&["machines", &machine, "tokens"], &Empty {}),
            Verb::List { machine, lease, customer, verdict, gpus_changed } => {
                Self::list(&["attestations"], COLUMNS)
                    .query("machine", machine)
                    .query("lease", lease)
                    .query("customer", customer)
                    .query("verdict", verdict)
                    .query("gpus_changed", gpus_changed.then_some(true))
            }
            Verb::Show { id } => Self::get(&["attestations", &id]).shown_by(with_checks),
            Verb::Hardware { id } => Self::get(&["attestations", &id, "hardware"])
                .shown_by(|hardware| table::table(GPU_COLUMNS, &hardware["gpus"])),
            Verb::Certificate { id, lease } => {
                let owner = if lease.is_some() { "leases" } else { "attestations" };
                Self::get(&[owner, &lease.or(id).unwrap_or_default(), "certificate"])
                    .shown_by(|signed| format!("{signed:#}\n"))
            }
            Verb::Key { all } => {
                Self::get(&["certificate-key"]).shown_by(if all { all_keys } else { present_key })
            }
            Verb::RotateKey => {
                Self::post(&["certificate-key", "rotate"], &Empty {}).shown_by(present_key).ask(
                    "Replace the key that signs certificates? You will have to publish the new one."
                        .to_owned(),
                )
            }
        }
    }
}

fn present_key(keys: &Value) -> String {
    table::cell(&keys["public_key"]) + "\n"
}

fn all_keys(keys: &Value) -> String {
    let all = [keys].into_iter().chain(keys["retired"].as_array().into_iter().flatten());
    all.map(|key| table::cell(&key["public_key"])).collect::<Vec<_>>().join(",") + "\n"
}

fn with_checks(attestation: &Value) -> String {
    let Ok(report) = Report::deserialize(attestation) else { return table::fields(attestation) };
    let mut rest = attestation.clone();
    rest.as_object_mut().map(|fields| fields.remove("checks"));
    let checks: String = render::report(&report).lines().map(|line| printable(line) + "\n").collect();
    format!("{}\n{checks}", table::fields(&rest))
}
