//! The console's lists with 10,000 leases. console/tests/bench.js does the measuring.

use std::{fs, thread, time::Duration};

use anyhow::Result;
use glacis_lab::{Daemon, Host, Lab, api_config};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../console/tests/bench.js");

pub(crate) fn run() -> Result<()> {
    let host = Host::new("api")?;
    let mut api = Daemon::new(&host, &api_config(Lab::API))?;
    api.start()?;
    api.operator(Lab::API)?;
    let token = fs::read_to_string(api.state_dir().join("operator.token"))?;
    let line = format!(
        "env GLACIS_URL=http://{} GLACIS_TOKEN={token} timeout 600 node --test-reporter=spec {SCRIPT}",
        Lab::API
    );
    let mut browser = host.spawn(line.split_whitespace())?;
    while browser.is_running()? {
        thread::sleep(Duration::from_millis(200));
    }
    browser.finish()?.success().map(|report| println!("{report}"))
}
