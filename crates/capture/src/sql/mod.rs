//! What can be known of SQL from its tokens.

pub mod danger;
pub mod effect;
pub mod normal;
pub mod shape;
pub mod tokens;
