//! certbot's RFC 2136 plugin gets a certificate from Pebble, an ACME server for tests, with a customer's key.

use std::{fs, net::TcpStream};

use anyhow::Result;
use glacis_lab::{DOMAIN, DnsLab, text, wait_until};
use serde_json::json;

use super::updates::Signer;

const ACME: &str = "127.0.0.1:14000";

#[test]
#[ignore = "needs root"]
fn certbot_gets_a_wildcard_for_its_own_names_and_none_for_anothers() -> Result<()> {
    let lab = DnsLab::start("", "", &["203.0.113.0/24", "2001:db8:100::/48"])?;
    let ((api, _), _) = (lab.tenant("acme")?, lab.tenant("rival")?);
    let (key, folder) = (Signer::new(&lab.host, &api, "acme")?.key, tempfile::tempdir()?);
    let (dir, server) = (folder.path().display(), DnsLab::NS1);
    lab.settle()?;

    lab.host.run(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=pebble \
         -addext subjectAltName=IP:127.0.0.1 -keyout {dir}/key.pem -out {dir}/cert.pem"
    ))?;
    let config = json!({"listenAddress": ACME, "certificate": format!("{dir}/cert.pem"), "privateKey": format!("{dir}/key.pem")});
    fs::write(folder.path().join("pebble.json"), json!({"pebble": config}).to_string())?;
    let line = format!(
        "env PEBBLE_VA_NOSLEEP=1 PEBBLE_WFE_NONCEREJECT=0 pebble -config {dir}/pebble.json -dnsserver {server}:53"
    );
    let _pebble = lab.host.spawn(line.split_whitespace())?;
    wait_until("Pebble to listen", || lab.host.enter(|| Ok(TcpStream::connect(ACME).is_ok())))?;

    let credentials = format!(
        "dns_rfc2136_server = {server}\ndns_rfc2136_name = {}\ndns_rfc2136_secret = {}\ndns_rfc2136_algorithm = HMAC-SHA256\n",
        text(&key["name"])?,
        text(&key["secret"])?
    );
    fs::write(folder.path().join("rfc2136.ini"), credentials)?;
    let certbot = |customer: &str| {
        let line = format!(
            "env REQUESTS_CA_BUNDLE={dir}/cert.pem no_proxy=* certbot certonly --non-interactive --agree-tos \
             --register-unsafely-without-email --server https://{ACME}/dir --config-dir {dir} --work-dir {dir} --logs-dir {dir} \
             --dns-rfc2136 --dns-rfc2136-credentials {dir}/rfc2136.ini --dns-rfc2136-propagation-seconds 0 \
             -d {customer}.{DOMAIN} -d *.{customer}.{DOMAIN}"
        );
        lab.host.output(line.split_whitespace())
    };
    certbot("acme")?.success()?;
    let names = lab
        .host
        .run(&format!("openssl x509 -noout -ext subjectAltName -in {dir}/live/acme.{DOMAIN}/cert.pem"))?;
    assert!(names.contains(&format!("DNS:*.acme.{DOMAIN}")), "{names}");
    assert_eq!(api.get("/v1/customers/acme/records")?["items"], json!([]));
    let refused = certbot("rival")?;
    assert!(!refused.status.success() && refused.stderr.contains("REFUSED"), "{refused:?}");
    Ok(())
}
