//! The commands that make a program's man pages and shell completions from its own definition.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

#[derive(Subcommand)]
pub enum Manual {
    /// Print a completion script for a shell
    Completions { shell: Shell },
    /// Write a man page for each command
    Manual {
        /// Where to write them
        #[arg(long)]
        dir: PathBuf,
    },
}

impl Manual {
    pub fn run<Program: CommandFactory>(self) -> Result<()> {
        let mut command = Program::command();
        match self {
            Self::Completions { shell } => {
                // The generator panics when a write fails, so it gets a buffer.
                let (name, mut script) = (command.get_name().to_owned(), Vec::new());
                clap_complete::generate(shell, &mut command, name, &mut script);
                io::stdout().write_all(&script).context("could not print the script")
            }
            Self::Manual { dir } => fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(command, &dir))
                .with_context(|| format!("could not write the man pages to {}", dir.display())),
        }
    }
}
