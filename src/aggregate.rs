//! The state of an aggregate that is written in Rust.

use pgrx::prelude::*;
use pgrx::{Internal, PgMemoryContexts};

/// The group's state, which is made at its first row and dropped with the group.
///
/// # Safety
/// `fcinfo` must be the caller's own, and the aggregate's state must always be a `T`.
pub unsafe fn state<T: Default>(state: &mut Internal, fcinfo: pg_sys::FunctionCallInfo) -> &mut T {
    let mut context = std::ptr::null_mut();
    // SAFETY: by this function's contract; and the aggregate's context outlives the group.
    unsafe {
        if pg_sys::AggCheckCallContext(fcinfo, &raw mut context) == 0 {
            error!("this function is only a part of an aggregate");
        }
        let mut previous = PgMemoryContexts::For(context).set_as_current();
        let state = state.get_or_insert_default::<T>();
        previous.set_as_current();
        state
    }
}
