//! What Linux says about processes and the machine, from `/proc` and `/sys`.
#![forbid(unsafe_code)]

pub mod environment;
pub mod machine;
pub mod memory;
pub mod peaks;
pub mod process;
pub mod quota;
pub mod topology;
