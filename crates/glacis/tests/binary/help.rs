//! The examples in `--help`, and what they cover of the API.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    sync::mpsc,
    thread,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    client::Session,
    provider::{binaries, succeed},
    rig::{get, glacis},
};

/// The operations that no person calls: those of routers and name servers, and those of `glacis-attest`.
const FOR_PROGRAMS: &[&str] = &[
    "GET /v1/feeds/sites/{id}",
    "POST /v1/feeds/sites/{id}",
    "POST /v1/sign-in",
    "POST /v1/sites/{id}/probes",
    "POST /v1/dns-messages",
    "POST /v1/sites/{id}/counters",
    "POST /v1/sites/{id}/attacks",
    "POST /v1/sites/{id}/status",
    "POST /v1/machines/{id}/enrol",
    "POST /v1/machines/{id}/nonce",
    "POST /v1/machines/{id}/attest",
];

struct Leaf {
    words: Vec<String>,
    calls_api: bool,
    examples: Vec<Vec<String>>,
}

/// The commands at and below `words`, each with the examples in its help.
fn leaves(words: &[String]) -> Vec<Leaf> {
    let help = succeed(glacis().args(words).arg("--help"));
    let section = |heading| {
        help.lines().skip_while(move |line| *line != heading).skip(1).take_while(|line| !line.is_empty())
    };
    // What follows a pipe or a redirection is for the shell.
    let arguments = |line| {
        shlex::split(line)
            .unwrap()
            .into_iter()
            .skip(1)
            .take_while(|word| !["|", ">", "<", "#"].contains(&word.as_str()))
    };
    let examples = section("Examples:").map(|line| arguments(line).collect::<Vec<_>>());
    let examples = Vec::from_iter(examples.filter(|example| example.starts_with(words)));
    let verbs = section("Commands:").filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let verbs = Vec::from_iter(verbs.filter(|verb| !["", "help"].contains(verb)));
    if verbs.is_empty() {
        return vec![Leaf { words: words.to_vec(), calls_api: help.contains("--token-file"), examples }];
    }
    verbs.into_iter().flat_map(|verb| leaves(&[words, &[verb.to_owned()]].concat())).collect()
}

/// An API that refuses everything. It gives its URL, and each request's method and path.
fn recorder() -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let head =
                Vec::from_iter((&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            sender.send(head[0].split('?').next().unwrap().replace(" HTTP/1.1", "")).unwrap();
            stream
                .get_mut()
                .write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
                .unwrap();
            let _ = stream.read_to_end(&mut Vec::new());
        }
    });
    (url, requests)
}

fn operations() -> BTreeSet<String> {
    let session = Session::start();
    let [(_, url), _] = session.environment();
    let response = get(url.trim_start_matches("http://").parse().unwrap(), "/openapi.json");
    let document: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
    let paths = document["paths"].as_object().unwrap().iter().filter(|(path, _)| path.starts_with("/v1/"));
    paths
        .flat_map(|(path, item)| {
            item.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
        })
        .collect()
}

fn is_call_of(request: &str, operation: &str) -> bool {
    let [sent, wanted] = [request, operation].map(|text| Vec::from_iter(text.split('/')));
    sent.len() == wanted.len()
        && sent.iter().zip(wanted).all(|(sent, wanted)| *sent == wanted || wanted.starts_with('{'))
}

#[test]
fn every_command_has_an_example_and_the_examples_call_the_whole_api() {
    let (folder, (url, requests), mut faults) = (TempDir::new().unwrap(), recorder(), Vec::new());
    for leaf in leaves(&[]) {
        if leaf.examples.is_empty() {
            faults.push(format!("`{}` has no example", leaf.words.join(" ")));
        }
        for example in leaf.examples {
            let mut command = glacis();
            command.args(&example).current_dir(&folder).env("GLACIS_URL", &url).env("GLACIS_TOKEN", "t");
            // The others act on this host, or name another, so their arguments are only parsed.
            if !leaf.calls_api || example.iter().any(|word| word == "--url" || word.starts_with('/')) {
                command.arg("--help");
            }
            for file in example.iter().filter(|word| {
                !word.contains('/') && [".csv", ".txt", ".zone"].iter().any(|end| word.ends_with(end))
            }) {
                fs::write(
                    folder.path().join(file),
                    if file.ends_with(".txt") {
                        "192.0.2.1\n"
                    } else {
                        "site,country,city\nams,NL,Amsterdam\n"
                    },
                )
                .unwrap();
            }
            let output = command.output().unwrap();
            if output.status.code() == Some(2) {
                faults.push(format!("`{}`: {}", example.join(" "), String::from_utf8_lossy(&output.stderr)));
            }
        }
    }
    let (requests, operations) = (Vec::from_iter(requests.try_iter()), operations());
    for request in requests.iter().filter(|request| !operations.iter().any(|it| is_call_of(request, it))) {
        faults.push(format!("the API has no {request}"));
    }
    for operation in operations.iter().filter(|operation| !FOR_PROGRAMS.contains(&operation.as_str())) {
        if !requests.iter().any(|request| is_call_of(request, operation)) {
            faults.push(format!("no example calls {operation}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn both_programs_write_man_pages_and_completions() {
    let folder = TempDir::new().unwrap();
    for (program, page, words, completed) in [
        ("glacis", "glacis-lease.1", "glacis lease end LEASE", "lease"),
        ("glacis-attest", "glacis-attest-check.1", "SKU", "verify"),
    ] {
        let binary = binaries().join(program);
        succeed(Command::new(&binary).args(["manual", "--dir", "man"]).current_dir(&folder));
        assert!(fs::read_to_string(folder.path().join("man").join(page)).unwrap().contains(words));

        let script = format!(
            "source <(\"$0\" completions bash); COMP_WORDS=({program} {start}) COMP_CWORD=1
             $(complete -p {program} | grep -oP '(?<=-F )\\S+') {program} {start} {program}; echo \"${{COMPREPLY[@]}}\"",
            start = &completed[..3]
        );
        assert_eq!(succeed(Command::new("bash").args(["-c", &script]).arg(&binary)).trim(), completed);
    }
}
