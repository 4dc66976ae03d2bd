//! Processes that the harness starts, and the promise that none outlives it or stays stopped.
//!
//! Three things keep that promise, each for when the one before cannot act:
//! 1. A [`child::Child`] ends its family when it is dropped.
//! 2. The [`janitor`] does the same, and removes scratch folders, if the harness is killed.
//! 3. If both are killed, the kernel sends each child its parent-death signal, and SIGCONT because
//!    its process group is orphaned. A postmaster then ends its own children, stopped or not.
//!    This misses only a postmaster that was just then between being sent SIGSTOP and stopping.

pub mod cgroup;
pub mod child;
pub mod family;
pub mod janitor;
pub mod placement;
pub mod scratch;
