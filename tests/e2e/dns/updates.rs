//! Dynamic updates with customers' keys, sent by BIND's `nsupdate`.

use std::{fs, net::IpAddr};

use anyhow::Result;
use glacis_lab::{Api, DOMAIN, DnsLab, Host, text};
use hickory_proto::rr::Name;
use serde_json::{Value, json};

/// A customer's key, and a host to send from.
pub(super) struct Signer {
    pub host: Host,
    pub key: Value,
}

impl Signer {
    pub(super) fn new(host: &Host, api: &Api, customer: &str) -> Result<Self> {
        Ok(Self {
            host: host.clone(),
            key: api.post(&format!("/v1/customers/{customer}/dns-keys"), json!({}))?,
        })
    }

    /// As `-y` takes it.
    pub(super) fn option(&self) -> Result<String> {
        Ok(format!(
            "-y{}:{}:{}",
            text(&self.key["algorithm"])?,
            text(&self.key["name"])?,
            text(&self.key["secret"])?
        ))
    }

    /// Sends one update, and gives `NOERROR` or what `nsupdate` says. `~` stands for the domain.
    pub(super) fn update(&self, options: &str, lines: &str) -> Result<String> {
        let script = tempfile::NamedTempFile::new()?;
        fs::write(
            &script,
            format!("server {}\nttl 60\n{}\nsend\n", DnsLab::NS1, lines.replace('~', DOMAIN)),
        )?;
        let line = format!("nsupdate {} {options} {}", self.option()?, script.path().display());
        let output = self.host.output(line.split_whitespace())?;
        let said = (output.stdout + &output.stderr).replace("update failed: ", "");
        Ok(if output.status.success() && said.is_empty() {
            "NOERROR".to_owned()
        } else {
            said.trim().to_owned()
        })
    }
}

fn reverse(address: IpAddr) -> String {
    Name::from(address).to_ascii()
}

fn start() -> Result<DnsLab> {
    DnsLab::start("", "", &["203.0.113.0/24", "2001:db8:100::/48"])
}

#[test]
#[ignore = "needs root"]
fn nsupdate_sets_every_type_and_the_next_query_sees_it() -> Result<()> {
    let lab = start()?;
    let (api, lease) = lab.tenant("acme")?;
    let (signer, [v4, v6]) = (Signer::new(&lab.host, &api, "acme")?, lease.addresses());
    let ask = |question: &str| anyhow::Ok(lab.dig.ask(&question.replace('~', DOMAIN))?.data.join(", "));
    lab.settle()?;
    let all = format!(
        "add Mail.acme.~ A {v4}\nadd mail.acme.~ AAAA {v6}\nadd acme.~ MX 10 mail.acme.~\nadd acme.~ TXT \"v=spf1 \" \"mx\"\n\
         add *.eu.acme.~ CNAME mail.acme.~\nadd _s._tcp.acme.~ SRV 1 2 3 a.example\nadd acme.~ CAA 0 issue \"ca.example\""
    );
    for transport in ["", "-v"] {
        assert_eq!(signer.update(transport, &all)?, "NOERROR");
        assert_eq!(ask("x.eu.acme.~ A")?, format!("{v4}, mail.acme.{DOMAIN}."));
        assert_eq!(ask("acme.~ MX")?, format!("10 mail.acme.{DOMAIN}."));
        assert_eq!([ask("acme.~ TXT")?, ask("acme.~ CAA")?], ["\"v=spf1 mx\"", "0 issue \"ca.example\""]);
        assert_eq!(ask("_s._tcp.acme.~ SRV")?, "1 2 3 a.example.");
        let deletions = format!("del mail.acme.~ A {v4}\ndel acme.~ MX\ndel _s._tcp.acme.~");
        assert_eq!(signer.update(transport, &deletions)?, "NOERROR");
        assert_eq!([ask("mail.acme.~ A")?, ask("acme.~ MX")?, ask("_s._tcp.acme.~ SRV")?], [""; 3]);
        assert_eq!(ask("mail.acme.~ AAAA")?, v6.to_string());
    }
    for address in [v4, v6] {
        assert_eq!(signer.update("", &format!("add {} PTR mail.acme.~", reverse(address)))?, "NOERROR");
        assert_eq!(ask(&format!("-x {address}"))?, format!("mail.acme.{DOMAIN}."));
    }
    assert_eq!(signer.update("", &format!("del {} PTR", reverse(v4)))?, "NOERROR");
    assert_eq!(ask(&format!("-x {v4}"))?, format!("{}.{DOMAIN}.", v4.to_string().replace('.', "-")));
    let logged =
        lab.operator.get(&format!("/v1/events?actor={}&action=ptr.set", text(&signer.key["id"])?))?;
    assert_eq!(logged["items"].as_array().map(Vec::len), Some(2));

    for (prerequisite, expected) in [
        ("yxdomain none.acme.~", "NXDOMAIN"),
        ("nxdomain acme.~", "YXDOMAIN"),
        ("yxrrset acme.~ MX", "NXRRSET"),
        ("nxrrset acme.~ TXT", "YXRRSET"),
        ("yxrrset acme.~ TXT other", "NXRRSET"),
        ("yxrrset acme.~ TXT \"v=spf1 mx\"\nprereq nxdomain new.acme.~", "NOERROR"),
    ] {
        let outcome =
            signer.update("", &format!("zone acme.~\nprereq {prerequisite}\nadd new.acme.~ TXT x"))?;
        assert_eq!((&*outcome, ask("new.acme.~ TXT")?.is_empty()), (expected, expected != "NOERROR"));
    }
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_key_changes_nothing_of_anyone_elses_and_a_refused_update_nothing_at_all() -> Result<()> {
    let lab = start()?;
    let ((api, own), (rival, other)) = (lab.tenant("acme")?, lab.tenant("xacme")?);
    let mut signer = Signer::new(&lab.host, &api, "acme")?;
    rival.put("/v1/customers/xacme/records/www", json!({"addresses": other.addresses(), "ptr": true}))?;
    lab.operator.put("/v1/records/@", json!({"mx": ["10 mail.example.org"]}))?;
    lab.settle()?;
    let (before, [theirs4, theirs6]) = (lab.operator.get("/v1/export")?, other.addresses());
    let (harmless, own_ptr) =
        ("zone ~\nadd ok.acme.~ TXT x", format!("add {} PTR a.example", reverse(own.address4())));
    for (lines, problem) in [
        (format!("{harmless}\ndel www.xacme.~"), "is not under acme"),
        (format!("{harmless}\nadd acme.xacme.~ TXT x"), "is not under acme"),
        (format!("{harmless}\nadd x\\.acme.~ TXT x"), "is not under acme"),
        (format!("{harmless}\nprereq yxdomain www.xacme.~"), "is not under acme"),
        (format!("{harmless}\ndel ~ MX"), "is not under acme"),
        (format!("{harmless}\nadd *.~ TXT x"), "is not under acme"),
        (format!("{harmless}\nadd x.acme.~ A {theirs4}"), "does not hold"),
        (format!("{harmless}\nadd ok.acme.~ CNAME a.example"), "only record"),
        (format!("{harmless}\nadd sub.acme.~ NS a.example"), "and not NS"),
        (format!("{own_ptr}\ndel {} PTR", reverse(theirs4)), "does not hold"),
        (format!("add {} PTR a.example", reverse(theirs6)), "does not hold"),
        (format!("add {} PTR www.xacme.~", reverse(own.address4())), "must be under acme"),
    ] {
        assert_eq!(signer.update("", &lines)?, "REFUSED", "{lines}");
        let keys = api.get("/v1/customers/acme/dns-keys")?;
        assert!(text(&keys["items"][0]["problem"])?.contains(problem), "{lines}: {keys}");
        assert!(keys["items"][0]["secret"].is_null());
    }
    assert_eq!(signer.update("", "zone xacme.~\nadd www.xacme.~ TXT x")?, "NOTAUTH");
    assert_eq!(signer.update("", "zone acme.~\nadd www.xacme.~ TXT x")?, "NOTZONE");

    let secret = std::mem::replace(&mut signer.key["secret"], json!("A".repeat(44)));
    assert!(signer.update("", harmless)?.contains("BADSIG"));
    signer.key["secret"] = secret;
    let feed = lab.operator.get("/v1/feeds/dns")?;
    assert!(!text(&feed)?.contains(text(&signer.key["secret"])?));
    api.delete(&format!("/v1/customers/acme/dns-keys/{}", text(&signer.key["id"])?))?;
    assert!(signer.update("", harmless)?.contains("BADKEY"));
    assert_eq!(lab.operator.get("/v1/export")?, before);
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn a_key_transfers_its_own_names_and_a_copied_update_is_not_applied_again() -> Result<()> {
    let lab = start()?;
    let ((api, _), (rival, _)) = (lab.tenant("acme")?, lab.tenant("rival")?);
    let signer = Signer::new(&lab.host, &api, "acme")?;
    rival.put("/v1/customers/rival/records/secret", json!({"txt": ["x"]}))?;
    let long = String::from_iter(
        (0..100).map(|index| format!("add n{index}.acme.~ TXT {0} {0}\n", "k".repeat(250))),
    );
    assert_eq!(signer.update("-v", &format!("zone ~\n{long}"))?, "NOERROR");
    assert_eq!(signer.update("-v", &format!("zone ~\n{long}add more.acme.~ TXT x"))?, "REFUSED");
    let transfer = lab.host.run(&format!("dig -r @{} {DOMAIN} AXFR {}", DnsLab::NS1, signer.option()?))?;
    assert!(
        transfer.contains("102 records (messages 4")
            && !transfer.contains("rival")
            && !transfer.contains("verify"),
        "{transfer}"
    );

    // The update goes to a socket of ours, which passes it on twice.
    let socket = lab.host.enter(|| Ok(std::net::UdpSocket::bind("127.0.0.1:5353")?))?;
    socket.set_read_timeout(Some(glacis_lab::DEADLINE))?;
    let pass_on = |update: &[u8]| -> Result<Vec<u8>> {
        let mut response = [0; 512];
        socket.send_to(update, DnsLab::SERVER)?;
        let length = socket.recv(&mut response)?;
        Ok(response[..length].to_vec())
    };
    let copy_of = |record: &str, outcome: &str| {
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| {
                signer.update("", &format!("server 127.0.0.1 5353\nzone ~\nadd once.acme.~ {record}"))
            });
            let mut copy = [0; 512];
            let (length, client) = socket.recv_from(&mut copy)?;
            socket.send_to(&pass_on(&copy[..length])?, client)?;
            assert_eq!(sender.join().unwrap()?, outcome);
            anyhow::Ok(copy[..length].to_vec())
        })
    };
    let (applied, refused) = (copy_of("TXT x", "NOERROR")?, copy_of("CNAME a.example", "REFUSED")?);
    api.delete("/v1/customers/acme/records/once")?;
    assert_eq!([pass_on(&applied)?[3], pass_on(&refused)?[3]], [0, 5]);
    assert_eq!(api.request("GET", "/v1/customers/acme/records/once", Value::Null)?.status, 404);

    // Further copies are refused before they count against the customer.
    (0..10).try_for_each(|_| pass_on(&applied).map(drop))?;
    assert_eq!(pass_on(&applied)?[3], 5);
    assert_eq!(signer.update("", "zone ~\nadd fresh.acme.~ TXT x")?, "NOERROR");
    api.get("/v1/customers/acme/records/fresh").map(drop)
}

#[test]
#[ignore = "needs root"]
fn a_ptr_in_a_classless_zone_is_set_under_the_same_rule_of_confirmation() -> Result<()> {
    let lab = DnsLab::start(
        "require_confirmed_ptr = true\nresolver = '192.0.2.53:53'",
        "",
        &["2001:db8:100::/48"],
    )?;
    lab.operator
        .post("/v1/pools", json!({"site": "ams", "prefix": "203.0.113.0/25", "reverse_zone": "0/25"}))?;
    let (api, lease) = lab.tenant("acme")?;
    let signer = Signer::new(&lab.host, &api, "acme")?;
    lab.settle()?;
    let name = format!("{}.0/25.113.0.203.in-addr.arpa", lease.ipv4[0].octets()[3]);
    for target in ["mail.acme.~", "mail.example.org"] {
        assert_eq!(signer.update("", &format!("add {name} PTR {target}"))?, "REFUSED");
    }
    assert_eq!(signer.update("", &format!("add mail.acme.~ A {}", lease.ipv4[0]))?, "NOERROR");
    assert_eq!(signer.update("", &format!("add {name} PTR mail.acme.~"))?, "NOERROR");
    assert_eq!(lab.dig.ask(&format!("{name} PTR"))?.data, [format!("mail.acme.{DOMAIN}.")]);
    Ok(())
}
