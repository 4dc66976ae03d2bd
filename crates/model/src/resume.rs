//! The command that goes on with an experiment.

/// `earlier` is the command line that has worked on it so far.
pub fn command(id: &str, budget: Option<&str>, earlier: &str) -> String {
    let budget = budget.map_or(String::new(), |budget| format!(" --budget {budget}"));
    let is_plain = id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let id = if is_plain { id.to_owned() } else { format!("'{}'", id.replace('\'', r"'\''")) };
    format!("benchprobe resume {id}{budget}{}", forgotten(earlier))
}

/// The flags of a command that `resume` does not remember.
fn forgotten(command: &str) -> String {
    let words = Vec::from_iter(command.split([' ', '=']));
    let is_plain = |list: &&str| list.chars().all(|c| c.is_ascii_lowercase() || ",_".contains(c));
    let gates = words.windows(2).filter(|pair| pair[0] == "--fail-on").map(|pair| pair[1]);
    let gates = gates.filter(is_plain).map(|list| format!(" --fail-on {list}"));
    gates.chain(words.contains(&"--allow-writes").then(|| " --allow-writes".into())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn resume_keeps_the_gate_and_the_leave_to_write() {
        let command = "benchprobe run --fail-on=leak --allow-writes --fail-on slower,not_cleared";
        let kept = " --fail-on leak --fail-on slower,not_cleared --allow-writes";
        assert_eq!([command, "benchprobe run"].map(super::forgotten), [kept, ""]);
    }
}
