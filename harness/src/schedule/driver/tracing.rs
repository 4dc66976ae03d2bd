//! Short soaks under a heap profiler, which name who leaks outside memory contexts. Another allocator
//! changes how memory grows, so no verdict rests on them.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use benchprobe_model::notice::NoticeCode;
use benchprobe_model::record::Record;
use benchprobe_model::soak::{LeakStack, SoakStatus};

use super::Driver;
use crate::instrument::heap::{self, Heap};
use crate::plan::cell::Cell;
use crate::schedule::soak;
use crate::spec::workload;
use crate::store::queries::UntracedLeak;
use crate::sys::process::scratch;
use crate::sys::progress;

const MOST_LEAKS: usize = 4;
/// For each of a leak's two soaks.
const LIMIT: Duration = Duration::from_secs(20);
/// So much stands out from all else that a backend allocates.
const ENOUGH_BYTES: f64 = (32 << 20) as f64;

impl Driver<'_, '_, '_> {
    pub(super) fn trace_leaks(&mut self, seed: u32) -> Result<()> {
        let plan = self.context.plan;
        if !plan.experiment.causes || plan.cells.iter().all(|cell| cell.workload.soak().is_none()) {
            return Ok(());
        }
        for leak in self.recorder.store.untraced_leaks(self.recorder.id())?.iter().take(MOST_LEAKS)
        {
            let cell = plan.cells.iter().find(|cell| cell.number == leak.cell);
            let target = self
                .targets
                .iter()
                .position(|t| t.variant.spec.name == leak.variant && t.cluster().is_some());
            let Some((cell, target)) = cell.zip(target) else { continue };
            progress::status(format_args!("{}: finding who allocates the leak", leak.variant));
            match self.trace(target, cell, leak, seed)? {
                Ok(stack) => self.recorder.add(Record::LeakStack {
                    cell: leak.cell,
                    variant: &leak.variant,
                    stack: &stack,
                })?,
                Err(why) if leak.outside == Some(true) => {
                    let message =
                        format!("The stack that leaks on {} was not found: {why}", leak.variant);
                    self.recorder.warn(NoticeCode::NoStack, message)?
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// What a backend allocates only once is in a shorter soak too, and so is taken off.
    fn trace(
        &mut self,
        target: usize,
        cell: &Cell,
        leak: &UntracedLeak,
        seed: u32,
    ) -> Result<Result<LeakStack, String>> {
        let Some(asked) = cell.workload.soak() else { return Ok(Err("it is no soak.".into())) };
        let rate = leak.bytes_per_iteration.or(leak.bytes_per_second).unwrap_or(0.0);
        let most = leak
            .iterations
            .map_or(asked.iterations, |done| done.min(asked.iterations.into()) as u32);
        let (iterations, extent) = match leak.bytes_per_iteration {
            Some(each) => {
                let iterations = ((ENOUGH_BYTES / each) as u32).max(most / 4).min(most).max(1);
                (iterations, f64::from(iterations))
            }
            None => (asked.iterations, leak.seconds.unwrap_or(0.0).min(LIMIT.as_secs_f64())),
        };
        let mut dump = |iterations| {
            self.dump(target, cell, workload::Soak { iterations, ..asked }, rate * extent, seed)
        };
        let (heap, done) = match dump(iterations)? {
            Ok(found) => found,
            Err(why) => return Ok(Err(why)),
        };
        // A loop inside one call cannot be made shorter.
        let is_repeated =
            leak.bytes_per_iteration.is_some() && (4.0..=f64::from(iterations)).contains(&done);
        let (earlier, warm_up) = match is_repeated.then(|| dump(done as u32 / 4)).transpose()? {
            Some(Ok((earlier, warm_up))) => (Some(earlier), warm_up),
            Some(Err(why)) => return Ok(Err(why)),
            None => (None, 0.0),
        };
        let unseen = "little of it came from malloc, or it is given back before the backend ends.";
        Ok(heap.culprit(earlier, rate * (done - warm_up)).ok_or(unseen.into()))
    }

    /// What the backend held at the end of a soak, and that soak's iterations or else its seconds.
    fn dump(
        &mut self,
        target: usize,
        cell: &Cell,
        asked: workload::Soak,
        expected_bytes: f64,
        seed: u32,
    ) -> Result<Result<(Heap, f64), String>> {
        let (context, target) = (self.context, &mut self.targets[target]);
        // A comma or a colon in the path would spoil jemalloc's options.
        let folder = scratch::folder(Path::new("/tmp"))?;
        let dumps = folder.path().join("dumps");
        context.home.account.make_folder(&dumps)?;
        let own = &target.variant.spec.env.0;
        let preloaded = own
            .get("LD_PRELOAD")
            .map_or(heap::LIBRARY.into(), |more| format!("{} {more}", heap::LIBRARY));
        let options = heap::options(&dumps, expected_bytes);
        target.abandon();
        target.relaunch(|launch| {
            launch.env.extend([
                ("LD_PRELOAD".into(), preloaded.clone()),
                ("MALLOC_CONF".into(), options.clone()),
            ]);
            launch.writes_at_exit = true;
        });
        let soak = soak::run(target, context.conditions(cell, seed), asked, LIMIT, &|_, _| Ok(()));
        target.relaunch(|launch| (launch.env, launch.writes_at_exit) = (own.clone(), false));
        let soak = soak?;
        let by_iteration = soak.iterations.filter(|_| soak.margin_bytes.is_some());
        let extent = by_iteration.map(|done| done as f64).or(soak.seconds).unwrap_or(0.0);
        Ok(
            match (
                soak.status,
                soak.message.filter(|why| !why.contains("cannot be preloaded")),
                Heap::read(&dumps),
            ) {
                (SoakStatus::Ok, _, Some(heap)) => Ok((heap, extent)),
                (SoakStatus::Failed | SoakStatus::Skipped, Some(why), _) => Err(why),
                _ => Err(
                    "that needs a jemalloc that can profile (on Debian: apt install libjemalloc2)."
                        .into(),
                ),
            },
        )
    }
}
