//! What a caller may do with shared memory: the same as with the tables and views that stand for it.
//!
//! EXECUTE says nothing, since it is granted on all routines at once. The checks are here and not in
//! SQL, so that they also hold in a database whose extension has not been updated.

use std::ffi::CStr;

use pgrx::PgSqlErrorCode::ERRCODE_INSUFFICIENT_PRIVILEGE;
use pgrx::pg_sys::{self, AclMaskHow::ACLMASK_ANY, AclResult::ACLCHECK_OK};

use crate::error::raise;

fn holds(privilege: u32, relation: &CStr) -> bool {
    let mode = pg_sys::AclMode::from(privilege);
    // SAFETY: SQL functions run inside a transaction, and these only read the catalog.
    unsafe {
        let schema = pg_sys::get_namespace_oid(c"benchprobe".as_ptr(), false);
        let (oid, role) =
            (pg_sys::get_relname_relid(relation.as_ptr(), schema), pg_sys::GetUserId());
        oid != pg_sys::InvalidOid
            && (pg_sys::pg_class_aclcheck(oid, role, mode) == ACLCHECK_OK
                || pg_sys::pg_attribute_aclcheck_all(oid, role, mode, ACLMASK_ANY) == ACLCHECK_OK)
    }
}

fn deny(privilege: &str, relation: &CStr) -> ! {
    let relation = relation.to_string_lossy();
    raise(
        ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for the probes' records",
        format!("This needs {privilege} on benchprobe.{relation}."),
    )
}

/// One of the relations that show the records is enough: a view calls its functions with the rights
/// of whoever reads it.
pub fn require_reading(relations: &[&CStr]) {
    if !relations.iter().any(|relation| holds(pg_sys::ACL_SELECT, relation)) {
        deny("SELECT", relations[0]);
    }
}

/// Whether the caller may see the text of a role's statements, by the rule of pg_stat_activity.
pub fn may_see_statements_of(author: pg_sys::Oid) -> bool {
    // SAFETY: SQL functions run inside a transaction, and these only read the catalog.
    unsafe {
        let all_stats = pg_sys::get_role_oid(c"pg_read_all_stats".as_ptr(), false);
        [author, all_stats].iter().any(|&role| pg_sys::has_privs_of_role(pg_sys::GetUserId(), role))
    }
}

fn require_writing(function: &CStr, privilege: u32, name: &str) {
    // SAFETY: it reads the transaction's state, and the name is a C string.
    unsafe { pg_sys::PreventCommandIfReadOnly(function.as_ptr()) };
    for table in [c"backend_timing", c"memory_sample"] {
        if !holds(privilege, table) {
            deny(name, table);
        }
    }
}

pub fn require_flushing() {
    require_writing(c"benchprobe.flush()", pg_sys::ACL_INSERT, "INSERT");
    if !holds(pg_sys::ACL_UPDATE, c"backend_timing") {
        deny("UPDATE", c"backend_timing");
    }
}

pub fn require_resetting() {
    require_writing(c"benchprobe.reset()", pg_sys::ACL_DELETE, "DELETE");
}
