//! Asking a name server with `dig`.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result};

use crate::{Host, wait_until};

/// `dig` on one host, aimed at one server.
pub struct Dig {
    host: Host,
    server: SocketAddr,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Answer {
    /// `NOERROR`, `NXDOMAIN` and so on.
    pub status: String,
    pub authoritative: bool,
    /// The data of each record in the answer section, sorted.
    pub data: Vec<String>,
}

impl Dig {
    pub fn new(host: &Host, server: SocketAddr) -> Self {
        Self { host: host.clone(), server }
    }

    /// Asks a question as `dig` takes it: `-x 203.0.113.7`, `www.example.net AAAA +tcp`.
    pub fn ask(&self, question: &str) -> Result<Answer> {
        let (address, port) = (self.server.ip(), self.server.port());
        let options = "-r +norecurse +noall +comments +answer";
        let output = self.host.run(&format!("dig {options} @{address} -p {port} {question}"))?;
        let field = |name, end| output.split_once(name)?.1.split(end).next();
        let status = field("status: ", ',').with_context(|| format!("dig printed no status:\n{output}"))?;
        let mut data: Vec<String> = output
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with(';'))
            .map(|record| record.split_whitespace().skip(4).collect::<Vec<_>>().join(" "))
            .collect();
        data.sort();
        let authoritative = field(";; flags:", ';').is_some_and(|flags| flags.contains(" aa"));
        Ok(Answer { status: status.to_owned(), authoritative, data })
    }

    /// Waits until the answer to `question` is authoritative and has exactly this data.
    pub fn wait_for(&self, question: &str, data: &[&str]) -> Result<()> {
        let (mut data, mut last) = (data.to_vec(), None);
        data.sort_unstable();
        wait_until(&format!("`dig {question}` to give {data:?}"), || {
            let answer = last.insert(self.ask(question)?);
            Ok(answer.authoritative && answer.data == data)
        })
        .with_context(|| format!("the last answer was {last:?}"))
    }

    /// Waits until the PTR of `address` is `name`, given without its final dot.
    pub fn wait_for_ptr(&self, address: IpAddr, name: &str) -> Result<()> {
        self.wait_for(&format!("-x {address}"), &[&format!("{name}.")])
    }
}
