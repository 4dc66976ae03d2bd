//! The sizes of this backend's memory contexts.

use std::ffi::CStr;

use pgrx::pg_sys;

/// Calls `visit` with the name and the own size of every context. It allocates nothing.
fn each(mut visit: impl FnMut(&'static CStr, u64)) {
    // SAFETY: nothing changes the tree during the walk, and context names are string constants.
    unsafe {
        let mut context = pg_sys::TopMemoryContext;
        while !context.is_null() {
            visit(CStr::from_ptr((*context).name), (*context).mem_allocated as u64);
            if !(*context).firstchild.is_null() {
                context = (*context).firstchild;
                continue;
            }
            while !context.is_null() && (*context).nextchild.is_null() {
                context = (*context).parent;
            }
            if !context.is_null() {
                context = (*context).nextchild;
            }
        }
    }
}

/// The bytes in all contexts, and in those of each name.
pub struct Census {
    pub total: u64,
    by_name: [(&'static CStr, u64); 128],
    names: usize,
}

impl Census {
    pub fn take() -> Self {
        let mut census = Self { total: 0, by_name: [(c"", 0); _], names: 0 };
        each(|name, bytes| {
            census.total += bytes;
            let known = &mut census.by_name[..census.names];
            if let Some((_, sum)) = known.iter_mut().find(|(known, _)| *known == name) {
                *sum += bytes;
            } else if let Some(free) = census.by_name.get_mut(census.names) {
                *free = (name, bytes);
                census.names += 1;
            }
        });
        census
    }

    pub fn by_name(&self) -> &[(&'static CStr, u64)] {
        &self.by_name[..self.names]
    }
}
