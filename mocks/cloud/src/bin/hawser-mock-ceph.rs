//! Stands in for `rbd`, `rados` or `ceph`, by the name of the link that it is called through. `--mon-host` is the
//! address of the simulator.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hawser_mock_cloud::ceph::{Invocation, Output};

fn main() -> ExitCode {
    let Output { code, stdout, stderr } = run().unwrap_or_else(|error| Output {
        code: 1,
        stdout: String::new(),
        stderr: format!("{error:#}\n"),
    });
    print!("{stdout}");
    eprint!("{stderr}");
    ExitCode::from(u8::try_from(code).unwrap_or(1))
}

fn run() -> Result<Output> {
    let mut args = env::args();
    let program = args.next().unwrap_or_default().rsplit('/').next().unwrap_or_default().to_owned();
    let args = Vec::from_iter(args);
    let option = |name: &str| {
        let value = args.iter().find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='));
        value.with_context(|| format!("{name}= is missing"))
    };
    let address: SocketAddr =
        option("--mon-host")?.parse().context("--mon-host is not one address and port")?;
    ensure!(address.ip().is_loopback(), "--mon-host is not on loopback, where the simulator listens");
    let key = fs::read_to_string(option("--keyfile")?).context("cannot read --keyfile")?;

    let body = serde_json::to_string(&Invocation { program, args, key })?;
    let mut stream = TcpStream::connect(address).context("couldn't connect to cluster")?;
    stream
        .write_all(format!("POST / HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let output = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
    output.context("the connection was lost")
}
