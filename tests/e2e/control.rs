//! The API's own host: TLS, secrets, and the move from SQLite to PostgreSQL.

use std::{fs, os::unix::fs::PermissionsExt};

use anyhow::Result;
use glacis_lab::{
    Authority, Control, Daemon, Host, Internet, Lab, Output, Postgres, api_config, glacis_binary, wait_until,
};
use serde_json::json;

fn complaint(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    output.stderr
}

#[test]
#[ignore = "needs root"]
fn tls_needs_the_right_authority_and_takes_up_a_renewed_certificate() -> Result<()> {
    let internet = Internet::new()?;
    let (host, mut control) = (&internet.host, Control::start(&internet)?);
    let (other, glacis, token) =
        (Authority::new(host)?, glacis_binary()?, control.operator.0[0].token.clone());
    let reached = |authority: &Authority| {
        let line = format!(
            "env GLACIS_TOKEN={token} {} node reached --url https://{} --ca-file {}",
            glacis.display(),
            Control::address(0),
            authority.file().display()
        );
        host.output(line.split(' '))
    };
    assert!(reached(&control.authority)?.success()?.contains("reached"));
    assert!(complaint(reached(&other)?).contains("certificate"));

    let replica = &control.replicas[0];
    fs::copy(other.file().with_extension("key"), replica.folder().join("api.key"))?;
    assert!(complaint(replica.run("check")?).contains("api.key does not fit cert_file"));
    wait_until("the bad key to be noticed", || {
        reached(&control.authority)?.success()?;
        Ok(replica.log().contains("keeping the TLS certificate"))
    })?;
    other.issue(Internet::V4.into(), replica.folder())?;
    wait_until("the new certificate", || Ok(reached(&other)?.status.success()))?;

    // This node does not trust that one, and goes on to the second replica.
    let mut node = control.node(host, "ns1", "ams", 0, "[dns]\nlisten = ['127.0.0.1:53']")?;
    node.start()?;
    control.operator.wait_for_nodes(1)?;
    node.kill()?;
    control.operator.0[0].post("/v1/sites", json!({"id": "ams", "country": "NL", "city": "Amsterdam"}))?;
    control.operator.0[0].post("/v1/pools", json!({"site": "ams", "prefix": "203.0.113.0/24"}))?;
    let lacking = reached(&other)?;
    assert!(lacking.stdout.contains("dns:ns1") && complaint(lacking).contains("lacks the change"));
    control.replicas.iter_mut().try_for_each(Daemon::stop)
}

#[test]
#[ignore = "needs root"]
fn no_secret_reaches_the_fullest_log_or_an_error() -> Result<()> {
    const PASSWORD: &str = "hunter2";
    let host = Host::new("api")?;
    let mut postgres = Postgres::new(&host)?;
    let url = postgres.url().replace("glacis@", &format!("glacis:{PASSWORD}@")) + "?sslpassword=" + PASSWORD;
    let config =
        |url: &str| format!("{}database = '{url}'\n[dns]\nlisten = ['127.0.0.1:53']", api_config(Lab::API));
    let daemon = Daemon::new(&host, &config(&url))?;
    let traced = ["env".into(), "GLACIS_LOG=trace".into()].into_iter().chain(daemon.command("serve")?);
    let serving = host.spawn(traced)?;
    wait_until("the name server to follow", || Ok(serving.log()?.contains("following the API")))?;
    let token = fs::read_to_string(daemon.state_dir().join("operator.token"))?.trim().to_owned();
    let operator = glacis_lab::Api::new(&host, Lab::API, &token);
    let customer = operator.create_customer("acme")?;
    customer.get("/v1/whoami")?;
    let mut seen = operator.get("/v1/events")?.to_string() + &operator.get("/metrics")?.to_string();

    postgres.kill()?;
    seen += &customer.request("GET", "/v1/whoami", json!(null))?.body.to_string();
    seen += &complaint(daemon.run("check")?);
    for config in [
        config(&format!("postgres://glacis:5432/{PASSWORD}@localhost/glacis")),
        config(&url).replace("database = '", "database = "),
        format!(
            "[control]\nurls = ['http://[::1]']\ntoken_file = '{token}'\n[dns]\nlisten = ['127.0.0.1:53']"
        ),
    ] {
        daemon.configure(&config)?;
        seen += &complaint(daemon.run("check")?);
    }
    seen += &serving.log()?;
    for secret in [PASSWORD, &token[7..], &customer.token[7..]] {
        assert_eq!(seen.lines().find(|line| line.contains(secret)), None);
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_backup_of_a_running_site_moves_it_from_sqlite_to_postgresql() -> Result<()> {
    let host = Host::new("api")?;
    let mut daemon = Daemon::new(&host, &api_config(Lab::API))?;
    let file = daemon.folder().join("backup");
    let (backup, restore) = (format!("backup {}", file.display()), format!("restore {}", file.display()));
    assert!(complaint(daemon.run(&backup)?).contains("has not been set up") && !file.exists());
    daemon.start()?;
    let operator = daemon.operator(Lab::API)?;
    let customer = operator.create_customer("acme")?;
    daemon.run(&backup)?.success()?;
    assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o600);
    assert!(complaint(daemon.run(&backup)?).contains("exists already"));
    assert!(complaint(daemon.run(&restore)?).contains("--replace"));
    assert!(daemon.run("backup -")?.success()?.contains("\"acme\""));
    daemon.stop()?;

    let postgres = Postgres::new(&host)?;
    daemon.configure(&format!("{}database = '{}'", api_config(Lab::API), postgres.url()))?;
    daemon.run(&restore)?.success()?;
    daemon.start()?;
    assert_eq!(daemon.operator(Lab::API)?.token, operator.token);
    assert_eq!(customer.get("/v1/whoami")?["customer"], "acme");
    assert_eq!(postgres.query("SELECT id FROM customers")?, "acme\n");
    Ok(())
}
