//! A folder with a config, and the binary running on it.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    os::unix::net::UnixDatagram,
    path::PathBuf,
    process::{Child, ChildStderr, Command, Output, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

const DEADLINE: Option<Duration> = Some(Duration::from_secs(60));

pub(crate) const CURRENT: &str = env!("CARGO_BIN_EXE_glacis");

pub(crate) fn glacis() -> Command {
    with_no_environment(CURRENT)
}

fn with_no_environment(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear();
    command
}

/// The one line that a failed command printed.
pub(crate) fn complaint(output: Output) -> String {
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), text.lines().count()), (Some(1), 1), "{text}");
    text
}

pub(crate) struct Install {
    /// The `glacis` that runs on it.
    pub(crate) program: String,
    folder: TempDir,
    /// Stands in for an API that never answers.
    silent_api: TcpListener,
}

impl Install {
    pub(crate) fn new() -> Self {
        let install = Self {
            program: CURRENT.to_owned(),
            folder: TempDir::new().unwrap(),
            silent_api: TcpListener::bind("127.0.0.1:0").unwrap(),
        };
        fs::write(install.path("node.token"), "\u{feff}secret\r\n").unwrap();
        install
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, config: impl AsRef<[u8]>) -> &Self {
        fs::write(self.path("glacis.toml"), config).unwrap();
        self
    }

    /// The config of a name server whose API is away. It ends in the `[dns]` table.
    pub(crate) fn node_config(&self, listen: &str) -> String {
        let api = self.silent_api.local_addr().unwrap();
        format!(
            "state_dir = 'state'\n[control]\nurls = ['http://{api}']\ntoken_file = 'node.token'\n\
             [dns]\nlisten = ['{listen}']\n"
        )
    }

    pub(crate) fn glacis(&self) -> Command {
        with_no_environment(&self.program)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = self.glacis();
        command.args(words.split(' ')).arg("--config").arg(self.path("glacis.toml"));
        command
    }

    pub(crate) fn run(&self, verb: &str) -> Output {
        self.command(verb).output().unwrap()
    }

    /// What `check` and `serve` both say, having created nothing.
    pub(crate) fn refusal(&self) -> String {
        let text = complaint(self.run("check"));
        assert_eq!(complaint(self.run("serve")), text);
        assert!(!self.path("state").exists());
        text
    }

    /// Starts `glacis serve`, and waits until it tells systemd that it is ready.
    pub(crate) fn serve(&self) -> Serving {
        let path = self.path("notify");
        let _ = fs::remove_file(&path);
        let systemd = UnixDatagram::bind(&path).unwrap();
        systemd.set_read_timeout(DEADLINE).unwrap();
        let mut child =
            self.command("serve").env("NOTIFY_SOCKET", path).stderr(Stdio::piped()).spawn().unwrap();
        let serving = Serving { log: BufReader::new(child.stderr.take().unwrap()), child, systemd };
        assert_eq!(serving.notification(), "READY=1");
        serving
    }
}

pub(crate) struct Serving {
    child: Child,
    log: BufReader<ChildStderr>,
    systemd: UnixDatagram,
}

impl Serving {
    fn notification(&self) -> String {
        let mut buffer = [0; 64];
        let length = loop {
            match self.systemd.recv(&mut buffer) {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                received => break received.unwrap(),
            }
        };
        String::from_utf8_lossy(&buffer[..length]).trim_end().to_owned()
    }

    /// The address in the next line of the log that has `words` before one.
    pub(crate) fn address_after(&mut self, words: &str) -> SocketAddr {
        let mut lines = (&mut self.log).lines().map(Result::unwrap);
        lines.find_map(|line| line.split_once(words)?.1.split('/').next()?.parse().ok()).unwrap()
    }

    pub(crate) fn stop(mut self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
        assert_eq!(self.notification(), "STOPPING=1");
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The whole response, status line and all.
pub(crate) fn get(address: SocketAddr, path: &str) -> String {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
    stream.set_read_timeout(DEADLINE).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}
