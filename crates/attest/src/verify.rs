//! `verify`: a certificate, checked with no network.

use std::path::PathBuf;

use anyhow::{Context, Result};
use glacis_evidence::{
    PublicKey, Signed, Verdict,
    attestation::{Certificate, same_gpus},
    facts::Source,
    render,
};
use glacis_model::catalogue::Catalogue;
use serde_json::json;

use crate::{
    Outcome,
    input::{self, Input},
};

#[derive(clap::Args)]
pub(crate) struct Verify {
    /// As `glacis attestation certificate` saved it
    certificate: PathBuf,
    /// The operator's public key, from a source that you trust; add its retired keys after commas
    #[arg(long, value_name = "HEX", env = "GLACIS_ATTESTATION_KEY", required = true, value_delimiter = ',')]
    key: Vec<PublicKey>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: Input,
}

pub(crate) fn verify(args: &Verify) -> Result<Outcome> {
    let signed: Signed = serde_json::from_str(&input::text(&args.certificate)?)
        .with_context(|| format!("{} is not a certificate", args.certificate.display()))?;
    let (key, others) = args.key.split_first().context("--key is empty")?;
    let (certificate, evidence) = match Certificate::open_with_any(&signed, key, others) {
        Ok(opened) => opened,
        Err(error) if args.json => {
            let document = json!({"genuine": false, "verdict": Verdict::Fail, "reason": error.to_string()});
            return Outcome::json(&document, Verdict::Fail);
        }
        Err(error) => return Ok(Outcome { text: format!("FAIL: {error}.\n"), verdict: Verdict::Fail }),
    };
    let Certificate { machine, issued_at, sku, mut report, .. } = certificate;
    // The first release could submit only a live reading, and did not record that it was one.
    let source = evidence.source.unwrap_or(Source::Live);
    if args.input.is_given() {
        let same = same_gpus(&evidence, &args.input.evidence()?);
        report.verdict = report.verdict.max(same.verdict);
        report.checks.push(same);
    }
    if args.json {
        let mut document = json!(report);
        (document["genuine"], document["machine"]) = (json!(true), json!(machine));
        (document["issued_at"], document["source"]) = (json!(issued_at), json!(source));
        return Outcome::json(&document, report.verdict);
    }
    let described = render::machine(&evidence, Catalogue::built_in(), Some(&sku));
    let mut text = format!(
        "A genuine certificate for machine {machine}, issued {issued_at:.0}.\nIts GPUs were {}.\n\n{described}\n",
        source.describe()
    );
    text += &render::report(&report);
    if !args.input.is_given() {
        text += "Add --live to confirm that these are the GPUs of the machine that you are on.\n";
    }
    Ok(Outcome { text, verdict: report.verdict })
}
