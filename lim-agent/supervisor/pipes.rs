//! `lim-agent open-pipes`: the first process of a job whose input or output is a named pipe.
//!
//! Opening such a pipe waits for its other end. That happens here, within the job, so that the supervisor goes on
//! working and the job can be killed meanwhile. This process then becomes the job's program.

use std::{ffi::OsString, fs::File, os::unix::process::CommandExt, path::PathBuf};

use anyhow::{Context, Result};

use super::command::Invocation;

/// The streams that are named pipes.
#[derive(Default, clap::Args)]
pub struct Pipes {
    #[arg(long)]
    pub input: Option<PathBuf>,
    #[arg(long)]
    pub output: Option<PathBuf>,
    #[arg(long)]
    pub errors: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pipes: Pipes,
    program: OsString,
    arguments: Vec<OsString>,
}

impl Pipes {
    /// An invocation that opens the pipes, if there are any, and then becomes `job`.
    pub fn before(self, job: Invocation) -> Invocation {
        let mut options = Vec::new();
        for (option, path) in [("--input", self.input), ("--output", self.output), ("--errors", self.errors)] {
            if let Some(path) = path {
                options.extend([option.into(), path.into()]);
            }
        }
        if options.is_empty() {
            return job;
        }
        let start = vec!["job-pipes".into(), "open-pipes".into()];
        let arguments = [start, options, vec!["--".into(), job.program], job.arguments].concat();
        Invocation { program: "/proc/self/exe".into(), arguments }
    }
}

pub fn run(Arguments { pipes, program, arguments }: Arguments) -> Result<()> {
    let mut command = Invocation { program: program.clone(), arguments }.command();
    let open_for_writing =
        |path: &PathBuf| File::options().write(true).open(path).with_context(|| path.display().to_string());
    if let Some(path) = &pipes.input {
        command.stdin(File::open(path).with_context(|| path.display().to_string())?);
    }
    if let Some(path) = &pipes.output {
        command.stdout(open_for_writing(path)?);
    }
    if let Some(path) = &pipes.errors {
        command.stderr(open_for_writing(path)?);
    }
    Err(command.exec()).with_context(|| program.display().to_string())
}
