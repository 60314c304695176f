//! The console in Chromium, against a real router. console/tests/lab.js has the checks, and asks for each step here.

use std::{fs, thread, time::Duration};

use anyhow::{Result, bail};
use glacis_lab::{Daemon, Greeter, Internet, Lab, Site, api_config, create_site, text, wait_until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../console/tests/lab.js");
const BLOCKLISTS: &str = "[[api.blocklists]]\nname = 'advice'\nfile = 'advice.txt'\naction = 'advise'\n\
    [[api.blocklists]]\nname = 'holding'\nfile = 'holding.txt'\naction = 'hold'";

#[test]
#[ignore = "needs root, Chromium and Node"]
fn the_console_says_what_a_real_router_does() -> Result<()> {
    let internet = Internet::new()?;
    let site = Site::new(&internet, "ams", 0, 1)?;
    let (router, _server) = (&site.routers[0], Greeter::new(&internet.host, 25)?);
    let mut api = Daemon::new(&router.host, &(api_config(Lab::API) + BLOCKLISTS))?;
    fs::write(api.folder().join("advice.txt"), "203.0.113.0/24\n")?;
    fs::write(api.folder().join("holding.txt"), "192.0.2.250\n2001:db8:bad::/48\n")?;
    api.start()?;
    let operator = api.operator(Lab::API)?;
    let gateways = (router.gateway4.into(), router.gateway6.into());
    create_site(&operator, "ams", gateways, &[site.pool4.to_string(), site.pool6.to_string()])?;
    operator.create_customer("acme")?;
    let machine = site.register(&operator, "n1", json!({}))?;
    let lease = operator.create_lease("n1", "acme")?;
    site.configure(&machine, &lease)?;

    let mut filter = Daemon::new(&router.host, "")?;
    let token = operator.post("/v1/tokens", json!({"role": "node", "site": "ams"}))?;
    fs::write(filter.folder().join("node.token"), text(&token["token"])?)?;
    let api_process = Pid::from_raw(api.id()?.try_into()?);
    let mut carry_out = |step: &str| -> Result<String> {
        match step {
            "dial" => return Ok(format!("{:?}", machine.dial(lease.address4(), 25)?)),
            "flood" => drop(router.reflect(lease.address4(), 440)?),
            "kill" => filter.kill()?,
            "hang" => kill(api_process, Signal::SIGSTOP)?,
            "resume" => kill(api_process, Signal::SIGCONT)?,
            "monitor" | "enforce" => {
                if filter.id().is_ok() {
                    filter.stop()?;
                }
                filter.configure(&format!(
                    "node_name = 'r1'\n[control]\nurls = ['http://{}']\ntoken_file = 'node.token'\n\
                     [filter]\nsite = 'ams'\nmax_machines = 128\nmode = '{step}'\n{}",
                    Lab::API,
                    Lab::PORTS
                ))?;
                filter.start()?;
                wait_until("the router to report", || {
                    Ok(operator.get("/v1/sites/ams")?["effective"]["ddos"]["state"] == step)
                })?;
            }
            _ => bail!("there is no step {step}"),
        }
        Ok(String::new())
    };

    let (steps, secret) = (api.folder(), fs::read_to_string(api.state_dir().join("operator.token"))?);
    let line = format!(
        "env GLACIS_URL=http://{} GLACIS_TOKEN={secret} GLACIS_LAB_STEPS={} timeout 600 node --test-reporter=spec {SCRIPT}",
        Lab::API,
        steps.display()
    );
    let mut browser = router.host.spawn(line.split_whitespace())?;
    while browser.is_running()? {
        if let Ok(step) = fs::read_to_string(steps.join("step")) {
            fs::remove_file(steps.join("step"))?;
            fs::write(steps.join("answer"), carry_out(&step)?)?;
            fs::rename(steps.join("answer"), steps.join("outcome"))?;
        }
        thread::sleep(Duration::from_millis(20));
    }
    browser.finish()?.success().map(|report| println!("{report}"))
}
