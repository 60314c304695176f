//! Runs the operator's command to start and stop each diversion.
//!
//! A pool is written to disk before its `start`, and taken off after its `stop` has succeeded. So a diversion that a
//! crash has left behind is stopped at the next start.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use glacis_wire::uplink::DiversionStatus;
use ipnet::IpNet;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    process::{Child, Command},
    sync::watch,
    task::block_in_place,
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::{error, info, warn};

use super::config::DivertConfig;
use crate::report::status::Status;

const RETRY_EVERY: Duration = Duration::from_secs(5);
/// The process waits ten seconds for its parts to stop.
const AT_SHUTDOWN: Duration = Duration::from_secs(8);

/// A command that is killed with all that it has started, unless it has ended.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        // A child has an id only until it has been waited for, so the group is still its own.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

pub(super) struct Hook {
    config: DivertConfig,
    environment: [(&'static str, String); 2],
    file: PathBuf,
    status: Status,
    /// The pools for which `start` has been run, and `stop` has not succeeded.
    owed_a_stop: BTreeSet<IpNet>,
    /// Those whose `start` has succeeded.
    diverted: BTreeSet<IpNet>,
}

impl Hook {
    pub(super) fn new(
        config: DivertConfig,
        site: &str,
        router: &str,
        state_folder: &Path,
        status: Status,
    ) -> Self {
        let file = state_folder.join("diverted");
        let text = fs::read_to_string(&file).unwrap_or_else(|error| {
            if error.kind() != ErrorKind::NotFound {
                error!("a diversion may have been left on, as {} cannot be read: {error}", file.display());
            }
            String::new()
        });
        Self {
            config,
            environment: [("GLACIS_SITE", site.to_owned()), ("GLACIS_ROUTER", router.to_owned())],
            file,
            status,
            owed_a_stop: text.lines().filter_map(|line| line.parse().ok()).collect(),
            diverted: BTreeSet::new(),
        }
    }

    /// Keeps the `wanted` pools diverted until `stop`, and then ends all diversions.
    pub(super) async fn run(
        mut self,
        mut wanted: watch::Receiver<BTreeSet<IpNet>>,
        stop: &CancellationToken,
    ) {
        let follow = async {
            loop {
                let pools = wanted.borrow_and_update().clone();
                self.reconcile(&pools).await;
                let _ = timeout(RETRY_EVERY, wanted.changed()).await;
            }
        };
        stop.run_until_cancelled(follow).await;
        let _ = timeout(AT_SHUTDOWN, self.reconcile(&BTreeSet::new())).await;
        for pool in &self.owed_a_stop {
            error!("{pool} may stay diverted until the daemon starts again");
        }
    }

    async fn reconcile(&mut self, wanted: &BTreeSet<IpNet>) {
        let mut problem = None;
        for pool in wanted - &self.diverted {
            if self.owed_a_stop.insert(pool) {
                self.save();
            }
            match self.call("start", pool).await {
                Ok(()) => _ = self.diverted.insert(pool),
                Err(why) => problem = Some(why),
            }
        }
        for pool in &self.owed_a_stop - wanted {
            match self.call("stop", pool).await {
                Ok(()) => {
                    self.diverted.remove(&pool);
                    self.owed_a_stop.remove(&pool);
                    self.save();
                }
                Err(why) => problem = Some(why),
            }
        }
        let pools = self.diverted.iter().copied().collect();
        self.status.update(|status| status.diversion = Some(DiversionStatus { pools, problem }));
    }

    /// A full disk is no reason to leave an uplink saturated, so a failure is only logged.
    fn save(&self) {
        let draft = self.file.with_extension("draft");
        let write = || -> io::Result<()> {
            let mut file = File::create(&draft)?;
            self.owed_a_stop.iter().try_for_each(|pool| writeln!(file, "{pool}"))?;
            file.sync_data()?;
            fs::rename(&draft, &self.file)
        };
        if let Err(error) = block_in_place(write) {
            error!(
                "a crash would leave diversions on, as {} cannot be written: {error}",
                self.file.display()
            );
        }
    }

    async fn call(&self, verb: &str, pool: IpNet) -> Result<(), String> {
        let outcome = self.execute(verb, pool).await.map_err(|why| format!("`{verb} {pool}` {why}"));
        match &outcome {
            Ok(()) => info!("the hook for diversions has run `{verb} {pool}`"),
            Err(why) => warn!("the hook for diversions failed, and will be run again: {why}"),
        }
        outcome
    }

    async fn execute(&self, verb: &str, pool: IpNet) -> Result<(), String> {
        let (program, arguments) = self.config.command.split_first().ok_or("has no command")?;
        let mut command = Command::new(program);
        command.args(arguments).args([verb, &pool.to_string()]).envs(self.environment.clone());
        // It must not be able to speak to systemd as the daemon.
        command.env_remove("NOTIFY_SOCKET").stdin(Stdio::null()).process_group(0);
        let mut running =
            Running(command.spawn().map_err(|error| format!("could not run {program}: {error}"))?);
        let seconds = self.config.timeout_seconds;
        match timeout(Duration::from_secs(seconds.into()), running.0.wait()).await {
            Ok(Ok(status)) if status.success() => Ok(()),
            Ok(Ok(status)) => Err(format!("ended with {status}")),
            Ok(Err(error)) => Err(format!("could not be waited for: {error}")),
            Err(_) => Err(format!("was killed after {seconds} s")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hook(folder: &Path, script: &str) -> Hook {
        let command = ["/bin/sh", "-c", script, folder.to_str().unwrap()].map(str::to_owned).to_vec();
        let config = DivertConfig { command, timeout_seconds: 60, after_seconds: 0, hold_seconds: 1 };
        Hook::new(config, "ams", "r1", folder, Status::new("r1"))
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_start_that_failed_is_tried_again_and_is_stopped_after_a_crash() {
        let (folder, pools) =
            (tempfile::tempdir().unwrap(), BTreeSet::from(["203.0.113.0/24".parse().unwrap()]));
        let log = r#"echo "$1 $2 $GLACIS_SITE $GLACIS_ROUTER" >> "$0/calls"; [ "$1" = stop ]"#;
        let mut crashed = hook(folder.path(), log);
        crashed.reconcile(&pools).await;
        crashed.reconcile(&pools).await;
        let problem = Some("`start 203.0.113.0/24` ended with exit status: 1".to_owned());
        assert_eq!(crashed.status.now().diversion, Some(DiversionStatus { pools: Vec::new(), problem }));
        for _ in 0..2 {
            hook(folder.path(), log).reconcile(&BTreeSet::new()).await;
        }
        let expected = ["start", "start", "stop"].map(|verb| format!("{verb} 203.0.113.0/24 ams r1\n"));
        assert_eq!(fs::read_to_string(folder.path().join("calls")).unwrap(), expected.concat());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_command_that_hangs_is_killed_with_its_children() {
        let folder = tempfile::tempdir().unwrap();
        let mut hook = hook(folder.path(), r#"exec 3> "$0/lock"; flock 3; sleep 120 & wait"#);
        hook.config.timeout_seconds = 1;
        let why = hook.call("start", "203.0.113.0/24".parse().unwrap()).await.unwrap_err();
        assert!(why.ends_with("was killed after 1 s"), "{why}");
        // The lock is free only when the shell and its child are both gone.
        let lock = File::create(folder.path().join("lock")).unwrap();
        glacis_lab::wait_until("the hook's child to end", || Ok(lock.try_lock().is_ok())).unwrap();
    }
}
