//! Seeded simulations of how often each method is wrong, and of how soon it is right.
//! `--nocapture` prints the tables of `docs/verdicts.md`.

mod bisection;
mod clearing;
mod layouts;
mod made_up;
mod metrics;
mod paired;
mod steps;
mod unpaired;
