//! The program behind `make run`, on a lab host that stands for the user's computer.

use anyhow::{Context, Result};
use glacis_lab::{Host, wait_until};
use nix::sys::signal::Signal;

/// Runs the tour, then the things that it says to try, then presses Ctrl-C. Returns what each of the two printed.
fn tour(setpriv: &[&str]) -> Result<(String, String)> {
    let computer = Host::new("computer")?;
    let folder = tempfile::tempdir()?;
    let command = ["env", &format!("TMPDIR={}", folder.path().display()), env!("CARGO_BIN_EXE_glacis-lab")];
    let mut demo = computer.spawn_with(setpriv, command)?;
    wait_until("the tour to end", || {
        demo.check_running()?;
        Ok(demo.log()?.contains("Ctrl-C"))
    })?;
    let shown = demo.log()?;

    let (_, advice) = shown.split_once("To try").context("nothing to try")?;
    let commands: Vec<_> = advice.lines().filter(|line| line.starts_with("  ")).collect();
    let tried =
        computer.output(["sh", "-c", &format!("exec 2>&1\n{}", commands.join("\n").replace("sudo ", ""))])?;
    assert_eq!(computer.run("ip -oneline link")?.lines().count(), 1, "the lab has a link to the computer");

    demo.end(Signal::SIGINT)?.success()?;
    assert_eq!(folder.path().read_dir()?.count(), 0, "the lab left files behind");
    Ok((shown, tried.success()?))
}

fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
#[ignore = "needs root"]
fn with_root_it_shows_a_whole_site() -> Result<()> {
    let (shown, tried) = tour(&[])?;
    assert_has(&shown, &["mail.example.org", "is refused", "it connects", "the filter dropped"]);
    assert_has(
        &tried,
        &["globex", "95th percentile", "port_gbps", ".gpu.example.net.", "refused", "220 lab", "Ceilings"],
    );
    Ok(())
}

#[test]
#[ignore = "needs root"]
fn without_privileges_it_runs_the_api_and_dns_and_says_why() -> Result<()> {
    let (shown, tried) = tour(&["--bounding-set", "-all,+dac_override", "--inh-caps", "-all"])?;
    assert_has(&shown, &["The filter is off", "need root", "mail.example.org"]);
    assert_has(&tried, &["globex", "95th percentile", "port_gbps", ".gpu.example.net."]);
    Ok(())
}
