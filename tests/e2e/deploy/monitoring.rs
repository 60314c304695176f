//! The alert rules and the dashboard.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use glacis_lab::{Host, Internet, Lab, text, wait_until};
use serde_json::{Value, json};

use super::deploy;

fn promtool(command: &str, file: &Path) -> Result<()> {
    Host::local()?
        .output(["promtool".as_ref(), command.as_ref(), "rules".as_ref(), file])?
        .success()
        .map(drop)
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should() -> Result<()> {
    let cases = fs::read_to_string(deploy("prometheus/alerts.test.yml"))?;
    for line in fs::read_to_string(deploy("prometheus/alerts.yml"))?.lines() {
        if let Some((_, name)) = line.split_once("- alert: ") {
            assert!(cases.contains(&format!("alertname: {name}\n")), "{name} has no test");
        }
    }
    promtool("test", &deploy("prometheus/alerts.test.yml"))
}

#[test]
#[ignore = "needs promtool"]
fn the_dashboards_queries_are_valid() -> Result<()> {
    let dashboard: Value = serde_json::from_slice(&fs::read(deploy("grafana/dashboard.json"))?)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().filter_map(|panel| panel["targets"].as_array()).flatten();
    let rule = |(number, target): (usize, &Value)| {
        Ok(
            json!({"record": format!("query{number}"), "expr": text(&target["expr"])?.replace("$__rate_interval", "1m")}),
        )
    };
    let rules: Vec<Value> = targets.enumerate().map(rule).collect::<Result<_>>()?;
    assert!(!rules.is_empty());
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string())?;
    promtool("check", file.path())
}

#[test]
#[ignore = "needs root"]
fn every_metric_that_they_name_is_exported_in_the_format_that_is_asked_for() -> Result<()> {
    // The metrics of blocklists and of latency have a series for each list and target, so there must be one of each.
    let blocklist = "[[api.blocklists]]\nname = 'bl'\nfile = 'missing.txt'\naction = 'advise'\n[api.latency]\ninterval = '100ms'";
    let lab = Lab::with_filter(&format!("{}\ninstall_routes = true\n{blocklist}", Lab::PORTS))?;
    lab.tenant("acme")?;
    lab.operator.put("/v1/latency/targets/london", json!({"ipv4": Internet::V4}))?;
    let files = fs::read_to_string(deploy("prometheus/alerts.yml"))?
        + &fs::read_to_string(deploy("grafana/dashboard.json"))?;
    let words = files.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let mut missing: Vec<_> = words.filter(|word| word.starts_with("glacis_")).collect();
    assert!(missing.len() > 20, "{missing:?}");
    // Some appear only after the first round of measuring.
    wait_until("every metric", || {
        let page = lab.operator.get("/metrics")?;
        let exported: Vec<_> =
            text(&page)?.lines().filter_map(|line| line.split(['{', ' ']).next()).collect();
        missing.retain(|name| !exported.contains(name));
        Ok(missing.is_empty())
    })
    .with_context(|| format!("these are not exported: {missing:?}"))?;

    let scrape = |options: &str| format!("curl -sS --noproxy '*' {options} http://{}/metrics", Lab::API);
    let shell = |line: String| lab.router().host.output(["sh", "-c", &line])?.success();
    shell(scrape("") + " | promtool check metrics")?;
    for (accept, is_open_metrics) in [
        ("application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5", true),
        ("application/openmetrics-text;q=0.2, text/plain", false),
    ] {
        assert_eq!(shell(scrape(&format!("-H 'Accept: {accept}'")))?.ends_with("# EOF\n"), is_open_metrics);
    }
    Ok(())
}
