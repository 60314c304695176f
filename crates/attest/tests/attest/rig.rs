//! Runs the binary, on a machine made of a fake NVML and a fake sysfs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

/// Settings of fake_nvml.c, separated by commas; a later one wins.
pub(crate) const H100_SXM: &str = "NAME=NVIDIA H100 80GB HBM3,PCI_ID=0x2330,MEMORY=81559,GENERATION=5,\
    COUNT=8,LINKS=18,SPEED=26562,WIRING=switch,FABRIC=3";

pub(crate) struct Machine {
    directory: TempDir,
}

impl Machine {
    /// The largest chassis, with two NUMA nodes.
    pub(crate) fn new() -> Self {
        let machine = Self { directory: TempDir::new().unwrap() };
        let built = Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"])
            .args([
                machine.path("libnvidia-ml.so.1"),
                machine.write("fake_nvml.c", include_str!("fake_nvml.c")),
            ])
            .status();
        assert!(built.expect("these tests need a C compiler").success());
        for node in 0..2 {
            let meminfo = format!("\nNode {node} MemTotal:       528000000 kB\nNode {node} MemFree: 1 kB\n");
            machine.write(&format!("sys/devices/system/node/node{node}/meminfo"), &meminfo);
        }
        for index in 0..8 {
            machine.write(&format!("sys/block/nvme{index}n1/size"), "15002931888\n");
            machine.write(
                &format!("sys/bus/pci/devices/0000:{:02x}:00.0/numa_node", 0x1a + index),
                &format!("{}\n", index / 4),
            );
        }
        machine.nic("eth0", "25000");
        machine.default_routes(&[("eth0", 0)]);
        machine
    }

    pub(crate) fn nic(&self, name: &str, speed: &str) {
        for (file, text) in [("type", "1"), ("speed", speed), ("device/numa_node", "1")] {
            self.write(&format!("sys/class/net/{name}/{file}"), text);
        }
    }

    /// Writes the IPv4 route table, with a default route on each of these interfaces at its metric.
    pub(crate) fn default_routes(&self, routes: &[(&str, u32)]) {
        let mut table =
            "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n\
            roce0\t0000000A\t00000000\t0001\t0\t0\t0\t000000FF\t0\t0\t0\n"
                .to_owned();
        for (name, metric) in routes {
            table += &format!("{name}\t00000000\t017100CB\t0003\t0\t0\t{metric}\t00000000\t0\t0\t0\n");
        }
        self.write("proc/net/route", &table);
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// `program` with this machine's driver, in its directory.
    pub(crate) fn command(&self, program: &Path, settings: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.path()).env("LD_LIBRARY_PATH", self.directory.path());
        for (name, value) in settings.split(',').filter_map(|setting| setting.split_once('=')) {
            if value.is_empty() {
                command.env_remove(format!("FAKE_{name}"));
            } else {
                command.env(format!("FAKE_{name}"), value);
            }
        }
        command
    }
}

pub(crate) struct Run {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Run {
    pub(crate) fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: status.code().unwrap(), stdout, stderr }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }

    /// `name: found` for each required or failed check with this verdict.
    pub(crate) fn checks(&self, verdict: &str) -> Vec<String> {
        let report = self.json();
        let checks = report["checks"].as_array().unwrap().iter();
        checks
            .filter(|check| {
                check["verdict"] == verdict && (check["required"] == true || verdict != "unknown")
            })
            .map(|check| format!("{}: {}", check["name"].as_str().unwrap(), check["found"].as_str().unwrap()))
            .collect()
    }
}
