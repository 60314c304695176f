//! `glacis <noun> <verb>`: the API from the command line.
//!
//! A verb only says which call to make and how to show the answer, as a [`Plan`].

mod address;
mod attack;
mod attestation;
mod blocklist;
mod chart;
mod connect;
mod customer;
mod dns_key;
mod effective;
mod event;
mod import;
mod input;
mod latency;
mod lease;
mod machine;
mod modes;
mod network;
mod node;
mod options;
mod outbound_limit;
mod overrides;
mod plan;
mod pool;
mod private_network;
mod ptr;
mod record;
mod rule;
mod rule_input;
mod search;
mod site;
mod sku;
mod smtp;
mod table;
mod token;
mod top;
mod traffic;
mod webhook;
mod zone;

use anyhow::Result;
use clap::{Args, Subcommand};

pub use self::connect::{connect, read_text};
use self::{options::Options, plan::Plan};

#[derive(Subcommand)]
#[allow(private_interfaces, reason = "the binary only hands a parsed command to `run`")]
pub enum Command {
    /// Sites and their filter modes
    Site(Noun<site::Verb>),
    /// The prefixes that a site hands out
    Pool(Noun<pool::Verb>),
    /// Machines
    Machine(Noun<machine::Verb>),
    /// What is sold
    Sku(Noun<sku::Verb>),
    /// Verdicts on machines' hardware, and their certificates
    Attestation(Noun<attestation::Verb>),
    /// Customers
    Customer(Noun<customer::Verb>),
    /// Leases: a machine with its addresses, given to a customer
    Lease(Noun<lease::Verb>),
    /// IPv4 addresses and IPv6 /64s
    Address(Noun<address::Verb>),
    /// Private networks between a customer's machines, and their switch ports
    Network(Noun<private_network::Verb>),
    /// Reverse DNS
    Ptr(Noun<ptr::Verb>),
    /// Forward DNS
    Record(Noun<record::Verb>),
    /// Customers' keys for dynamic DNS updates (RFC 2136)
    DnsKey(Noun<dns_key::Verb>),
    /// DNS zones: their delegations and zone files
    Zone(Noun<zone::Verb>),
    /// Outbound port 25
    Smtp(Noun<smtp::Verb>),
    /// The blocklists that addresses are checked against
    Blocklist(Noun<blocklist::Verb>),
    /// Traffic reports
    Traffic(Noun<traffic::Verb>),
    /// Round trips from each site to the others, and to cities
    Latency(Noun<latency::Verb>),
    /// Floods at machines, and from them
    Attack(Noun<attack::Verb>),
    /// Filter rules, and lifts of automatic ones
    Rule(Noun<rule::Verb>),
    /// API tokens
    Token(Noun<token::Verb>),
    /// The name servers and routers that follow the API
    Node(Noun<node::Verb>),
    /// The audit log
    Event(Noun<event::Verb>),
    /// Endpoints that are told of events
    Webhook(Noun<webhook::Verb>),
    /// Find leases, machines and customers by a part of an id, a name, a reference or an address
    Search(search::Search),
    /// Move a running site in, all or nothing, from CSV, workbooks, NetBox or phpIPAM exports, or reverse zone files
    Import(import::Import),
    /// Print sites, pools, customers, machines, leases and records as CSV that `import` reads
    Export(Options),
    /// Watch the sites: traffic, attacks, the busiest ports and the nodes
    Top(top::Top),
    /// Show the token in use
    Whoami(Options),
}

#[derive(Args)]
pub(crate) struct Noun<V: Subcommand> {
    #[command(subcommand)]
    verb: V,
    #[command(flatten)]
    options: Options,
}

impl<V: Subcommand + Into<Plan>> Noun<V> {
    fn planned(self) -> (Plan, Options) {
        (self.verb.into(), self.options)
    }
}

pub async fn run(command: Command) -> Result<()> {
    let (plan, options) = match command {
        Command::Site(noun) => noun.planned(),
        Command::Pool(noun) => noun.planned(),
        Command::Machine(noun) => noun.planned(),
        Command::Customer(noun) => noun.planned(),
        Command::Lease(noun) => noun.planned(),
        Command::Address(noun) => noun.planned(),
        Command::Network(noun) => noun.planned(),
        Command::Latency(noun) => noun.planned(),
        Command::Ptr(noun) => noun.planned(),
        Command::Record(noun) => noun.planned(),
        Command::DnsKey(noun) => noun.planned(),
        Command::Zone(noun) => return zone::run(noun.verb, &noun.options).await,
        Command::Smtp(noun) => noun.planned(),
        Command::Blocklist(noun) => noun.planned(),
        Command::Traffic(noun) => noun.planned(),
        Command::Attack(noun) => noun.planned(),
        Command::Rule(noun) => noun.planned(),
        Command::Token(noun) => noun.planned(),
        Command::Node(noun) => noun.planned(),
        Command::Event(noun) => noun.planned(),
        Command::Webhook(noun) => noun.planned(),
        Command::Search(search) => search.planned(),
        Command::Sku(noun) => noun.planned(),
        Command::Attestation(noun) => noun.planned(),
        Command::Import(import) => return import.run().await,
        Command::Export(options) => return import::export(&options).await,
        Command::Top(top) => return top.run().await,
        Command::Whoami(options) => (Plan::get(&["whoami"]), options),
    };
    plan.carry_out(&options).await
}
