//! Whether set-up has given each variant what was asked for, and the same as the others.

use benchprobe_model::notice::{Notice, NoticeCode};

use crate::plan::Plan;
use crate::plan::layout::Layout;
use crate::plan::setup::{Setup, Stage};
use crate::plan::variant::Variant;
use crate::target::census::Census;

/// A notice for each variant whose data differs from that of the first with its files and variables.
/// `taken` is in the variants' order.
pub fn of_data(plan: &Plan, taken: &[(&Variant, Vec<Census>)]) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (at, (variant, censuses)) in taken.iter().enumerate() {
        let layout = Layout::of(plan, variant);
        for slot in 0..layout.slots.len() {
            let found = [Stage::Common, Stage::Own].into_iter().find_map(|stage| {
                let is_it = |census: &&Census| census.slot == slot && census.is_of(variant, stage);
                let (base, theirs) =
                    taken[..at].iter().find_map(|(v, all)| Some((v, all.iter().find(is_it)?)))?;
                let is_read = |name| variant.setups_to(stage).any(|s| s.reach.names_setting(name));
                let by_value = variant.differing_settings(base).any(is_read);
                Some((base, censuses.iter().find(is_it)?.difference(theirs, by_value)?))
            });
            let Some((base, difference)) = found else { continue };
            let (name, base) = (&variant.spec.name, &base.spec.name);
            let message = format!(
                "The same set-up gave {name} other data than {base}: {difference}. Make it load the same, or ask for the difference with a variable."
            );
            let notice = |cell| Notice::new(NoticeCode::DataDiffers, &message).about(cell, name);
            let cells = plan.cells.iter().filter(|cell| layout.slot_of(cell) == slot);
            match layout.slots.len() {
                1 => notices.push(notice(None)),
                _ => notices.extend(cells.map(|cell| notice(Some(cell.number)))),
            }
        }
    }
    notices
}

/// What a variant asks for that its setup files cannot give it.
pub fn of_setups(variant: &Variant) -> Vec<Notice> {
    let (mut messages, name) = (Vec::new(), &variant.spec.name);
    for setup in &variant.setups {
        let file = setup.source.path.display();
        let lost = variant.spec.variables.0.keys().filter(|v| setup.reach.overwritten.contains(*v));
        messages.extend(lost.map(|variable| {
            format!("{file} sets :{variable} itself, so the variants' values do not reach it. Put its \\set under \\if :{{?{variable}}} ... \\else.")
        }));
        if setup.stage == Stage::Own && only_sets(setup) {
            messages.push(format!(
                "{file} has only SET, which ends with its session and does not reach the scripts of {name}. Use the key settings."
            ));
        }
    }
    messages.into_iter().map(|text| Notice::new(NoticeCode::SettingOverridden, text)).collect()
}

fn only_sets(setup: &Setup) -> bool {
    let code = setup.source.text.lines().map(|line| line.split("--").next().unwrap_or_default());
    let code = Vec::from_iter(code).join("\n");
    let verbs = Vec::from_iter(code.split(';').filter_map(|sql| sql.split_whitespace().next()));
    !verbs.is_empty() && verbs.iter().all(|verb| verb.eq_ignore_ascii_case("set"))
}

/// Whether variants that should be alike have samples of their own, and no plans will be compared.
pub fn has_unchecked_samples(plan: &Plan) -> bool {
    let analyses = |variant: &Variant| {
        variant.setups.iter().any(|s| s.reach.analyses && !variant.inherits_to(s.stage))
    };
    plan.pairs()
        && (plan.has_remote() || !plan.experiment.causes)
        && plan.variants[1..].iter().any(analyses)
}
