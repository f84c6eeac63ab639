//! The `hawser` program: flags, wiring, and nothing that a library could do.

mod cluster;
mod controller;
mod endpoints;
mod exit;
mod logging;
mod node;
mod operator;
mod providers;
mod signals;
mod values;
mod vendors;

use std::{env, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};
use clap_complete::Shell;

use self::exit::Exit;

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

    #[command(flatten)]
    Operator(Box<operator::Command>),

    /// Print a script that completes commands and flags
    #[command(after_help = "Example:\n  source <(hawser completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

// The work is mostly waiting. More threads would cost memory, and CPU to wake each other.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let outcome = match parse() {
        Ok(Command::Controller(args)) => controller::run(*args).await.map(|()| Exit::Success),
        Ok(Command::Node(args)) => node::run(*args).await.map(|()| Exit::Success),
        Ok(Command::Operator(command)) => command.run().await,
        Ok(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Hawser::command(), "hawser", &mut script);
            operator::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
        Err(error)
            if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            error.exit()
        }
        Err(error) => return fail(Exit::Usage, &usage_error(&error)),
    };
    outcome.map_or_else(|error| fail(Exit::Failure, &format!("{error:#}")), Exit::into)
}

fn parse() -> Result<Command, clap::Error> {
    let is_a_plugin =
        env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-hawser"));
    let command = Hawser::command().bin_name(if is_a_plugin { "kubectl hawser" } else { "hawser" });
    Ok(Hawser::from_arg_matches(&command.try_get_matches()?)?.command)
}

/// Clap's message and its tips, without the usage text after them.
fn usage_error(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let relevant = paragraphs.filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    format!("{} (see --help)", relevant.collect::<Vec<_>>().join(";"))
}

/// One line, so that it survives `kubectl describe` and log collectors whole.
fn fail(exit: Exit, message: &str) -> ExitCode {
    let message = hawser_provider::redact(message);
    let words = message.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    eprintln!("hawser: {}", words.collect::<Vec<_>>().join(" "));
    exit.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaves(command: &clap::Command) -> Vec<&clap::Command> {
        if command.has_subcommands() {
            command.get_subcommands().flat_map(leaves).collect()
        } else {
            vec![command]
        }
    }

    #[test]
    fn every_command_is_sound_and_has_an_example() {
        let hawser = Hawser::command();
        for command in leaves(&hawser) {
            assert!(
                command.get_after_help().is_some_and(|help| help.to_string().starts_with("Example")),
                "{command}"
            );
        }
        hawser.debug_assert();
    }

    #[test]
    fn every_flag_has_its_variable_and_is_in_the_manual() {
        let manual = [
            include_str!("../../docs/flags.md"),
            include_str!("../../docs/commands.md"),
            include_str!("../../docs/azure-files.md"),
            include_str!("../../docs/cinder.md"),
            include_str!("../../docs/rbd.md"),
            include_str!("../../docs/vsphere.md"),
        ]
        .concat();
        let hawser = Hawser::command();
        for flag in leaves(&hawser)
            .into_iter()
            .flat_map(clap::Command::get_arguments)
            .filter(|it| !it.is_positional())
        {
            let name = flag.get_long().unwrap();
            let variable = format!("HAWSER_{}", name.to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(variable.as_ref()));
            assert!(manual.contains(&format!("`--{name}")), "the manual lacks --{name}");
        }
    }
}
