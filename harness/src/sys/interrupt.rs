//! Ctrl-C and SIGTERM. A signal only sets a flag; every wait turns that into an error, so that the
//! stack unwinds and each owner cleans up.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn listen() -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
    }
    Ok(())
}

pub fn happened() -> bool {
    SIGNAL.load(Relaxed) != 0
}

/// Carries on after a signal.
pub fn forgive() {
    SIGNAL.store(0, Relaxed);
}

pub fn check() -> Result<()> {
    ensure!(!happened(), "interrupted");
    Ok(())
}

/// Ends the process by the signal that it got, which is how a shell learns to stop its script.
pub fn die_if_signalled() {
    if happened() {
        _ = signal_hook::low_level::emulate_default_handler(SIGNAL.load(Relaxed) as i32);
    }
}

/// Asks until there is an answer, at first often. `None` if `limit` passes without one.
pub fn poll<T>(limit: Duration, mut ask: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        check()?;
        let answer = ask()?;
        if answer.is_some() || start.elapsed() >= limit {
            return Ok(answer);
        }
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

/// Does something that must be done even after a signal. Only a second one cuts it short.
pub fn despite<T>(work: impl FnOnce() -> T) -> T {
    let signal = SIGNAL.swap(0, Relaxed);
    let outcome = work();
    _ = SIGNAL.compare_exchange(0, signal, Relaxed, Relaxed);
    outcome
}
