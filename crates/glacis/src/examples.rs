//! Examples are written once, under a command; each of its subcommands shows those that are about it.

use clap::Command;

/// A method, since that is what `#[command(…)]` can call.
pub(crate) trait HandDown {
    fn hand_down_examples(self) -> Self;
}

impl HandDown for Command {
    fn hand_down_examples(self) -> Self {
        within(self, "  glacis")
    }
}

/// `start` is how the examples of `command` begin.
fn within(command: Command, start: &str) -> Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.mut_subcommands(|mut verb| {
        let start = format!("{start} {}", verb.get_name());
        let is_about_it = |line: &&str| {
            line.strip_prefix(&start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        let own = Vec::from_iter(examples.lines().filter(is_about_it));
        if verb.get_after_help().is_none() && !own.is_empty() {
            verb = verb.after_help(format!("Examples:\n{}", own.join("\n")));
        }
        within(verb, &start)
    })
}
