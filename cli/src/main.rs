//! The `hawser` program: flags, wiring, and nothing that a library could do.

mod cluster;
mod controller;
mod endpoints;
mod logging;
mod node;
mod providers;
mod signals;
mod values;

use std::process::ExitCode;

use clap::{Parser, Subcommand, error::ErrorKind};

const FAILURE: u8 = 1;
const USAGE: u8 = 2;

/// One Kubernetes storage controller for cloud disks.
#[derive(Parser)]
#[command(name = "hawser", version)]
struct Hawser {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Provision, attach, verify, resize and delete volumes
    #[command(
        after_help = "Example:\n  AWS_REGION=eu-west-1 hawser controller --provider aws --listen :8080"
    )]
    Controller(Box<controller::Args>),

    /// Find, format, mount and grow volumes on one node
    #[command(
        after_help = "Example:\n  hawser node --provider aws --node-name \"$NODE_NAME\" --listen :8080"
    )]
    Node(Box<node::Args>),
}

// The work is mostly waiting. More threads would cost memory, and CPU to wake each other.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match Hawser::try_parse() {
        Ok(Hawser { command: Command::Controller(args) }) => controller::run(*args).await,
        Ok(Hawser { command: Command::Node(args) }) => node::run(*args).await,
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => return fail(USAGE, &usage_error(&error)),
    };
    outcome.map_or_else(|error| fail(FAILURE, &format!("{error:#}")), |()| ExitCode::SUCCESS)
}

/// Clap's message and its tips, without the usage text after them.
fn usage_error(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let relevant = paragraphs.filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    format!("{} (see --help)", relevant.collect::<Vec<_>>().join(";"))
}

/// One line, so that it survives `kubectl describe` and log collectors whole.
fn fail(code: u8, message: &str) -> ExitCode {
    let message = hawser_provider::redact(message);
    let words = message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    eprintln!("hawser: {}", words.collect::<Vec<_>>().join(" "));
    ExitCode::from(code)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_flag_has_its_variable_and_is_in_the_manual() {
        let manual = [
            include_str!("../../docs/flags.md"),
            include_str!("../../docs/azure-files.md"),
            include_str!("../../docs/cinder.md"),
            include_str!("../../docs/rbd.md"),
            include_str!("../../docs/vsphere.md"),
        ]
        .concat();
        let hawser = Hawser::command();
        for flag in hawser.get_subcommands().flat_map(|command| command.get_arguments()) {
            let name = flag.get_long().unwrap();
            let variable = format!("HAWSER_{}", name.to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(variable.as_ref()));
            assert!(manual.contains(&format!("`--{name}")), "the manual lacks --{name}");
        }
    }
}
