//! PostgreSQL servers: finding builds, running throwaway clusters, and talking to them.

pub mod account;
pub mod cluster;
pub mod connection;
pub mod failure;
pub mod initdb;
pub mod installation;
pub mod launch;
pub mod programs;
pub mod seal;
mod snapshot;
