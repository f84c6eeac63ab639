//! Runs Ceph's programs.

use std::{
    env,
    fs::File,
    io::{self, Seek, Write},
    process::Stdio,
};

use async_trait::async_trait;
use hawser_provider::{Password, Size};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
};

/// Of each stream. A trash of 100,000 images fits.
const MOST_OUTPUT: Size = Size::from_bytes(16 << 20);

#[derive(Clone, Copy, Debug)]
pub struct Invocation<'a> {
    pub program: &'a str,
    pub args: &'a [String],
    /// What the program finds when it opens its standard input as a file.
    pub key: &'a Password,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Dropping the future ends the program.
    async fn run(&self, invocation: Invocation<'_>) -> io::Result<Output>;
}

/// The programs on `PATH`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Programs;

#[async_trait]
impl Runner for Programs {
    async fn run(&self, Invocation { program, args, key }: Invocation<'_>) -> io::Result<Output> {
        let mut child = Command::new(program)
            .args(args)
            // CEPH_ARGS and its like would change what a command means.
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .envs([("TZ", "UTC"), ("LC_ALL", "C")])
            .stdin(in_memory(key)?)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (stdout, stderr) = tokio::try_join!(capped(child.stdout.take()), capped(child.stderr.take()))?;
        Ok(Output { code: child.wait().await?.code(), stdout, stderr })
    }
}

/// A pipe would not do: Ceph reads its key file several times.
fn in_memory(key: &Password) -> io::Result<File> {
    let mut file = File::from(memfd_create("ceph-key", MemfdFlags::CLOEXEC)?);
    file.write_all(key.expose().as_bytes())?;
    file.rewind()?;
    Ok(file)
}

async fn capped(stream: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream
        && stream.take(MOST_OUTPUT.bytes() + 1).read_to_end(&mut bytes).await? as u64 > MOST_OUTPUT.bytes()
    {
        return Err(io::Error::other(format!("its output is longer than the limit of {MOST_OUTPUT}B")));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::{fs, time::Duration};

    use super::*;

    async fn shell(script: &str) -> io::Result<Output> {
        let args = ["-c".to_owned(), script.to_owned()];
        Programs.run(Invocation { program: "sh", args: &args, key: &Password::new("key") }).await
    }

    async fn until<T>(probe: impl Fn() -> Option<T>) -> T {
        let polling = async {
            loop {
                match probe() {
                    Some(found) => return found,
                    None => tokio::time::sleep(Duration::from_millis(10)).await,
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), polling).await.unwrap()
    }

    #[tokio::test]
    async fn the_key_can_be_read_twice_and_the_environment_is_not_inherited() {
        let output = shell("cat /proc/self/fd/0 /proc/self/fd/0; printf \"$HOME$TZ\" >&2; exit 2").await;
        assert_eq!(output.unwrap(), Output { code: Some(2), stdout: "keykey".into(), stderr: "UTC".into() });
    }

    #[tokio::test]
    async fn endless_output_is_cut_off() {
        assert!(shell("exec cat /dev/zero").await.unwrap_err().to_string().ends_with("limit of 16MiB"));
    }

    #[tokio::test]
    async fn a_program_ends_with_its_future() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = format!("echo $$ >{}; exec sleep 600", file.path().display());
        let pid: u32 = tokio::select! {
            output = shell(&script) => panic!("{output:?}"),
            pid = until(|| fs::read_to_string(&file).ok()?.trim().parse().ok()) => pid,
        };
        let is_running = || fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
        until(|| (!is_running()).then_some(())).await;
    }
}
