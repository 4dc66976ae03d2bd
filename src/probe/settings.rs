//! What the session has changed with SET or was configured with, so that runs under different
//! settings are kept apart.

use std::cell::RefCell;
use std::ffi::{CStr, c_char};

use benchprobe_model::digest;
use pgrx::pg_sys::{self, config_generic};

use crate::compat;
use crate::record::label::Label;

/// They change nothing about a statement that succeeds.
const HARMLESS: [&CStr; 8] = [
    c"application_name",
    c"client_min_messages",
    c"idle_in_transaction_session_timeout",
    c"idle_session_timeout",
    c"lock_timeout",
    c"statement_timeout",
    c"transaction_read_only",
    c"transaction_timeout",
];
/// The most bytes of a label that go to naming the settings.
const SHOWN: usize = 24;

thread_local! {
    /// Listing the settings takes longer than most statements, and only loading a library adds any.
    /// So the list is kept, with the size of the libraries' names when it was made.
    static DEFINED: RefCell<(usize, Vec<*const config_generic>)> =
        const { RefCell::new((0, Vec::new())) };
}

/// Made-up names such as `app.user` are left out: they are an application's data, and may differ at
/// every call.
fn settings_where(test: impl Fn(&config_generic) -> bool) -> Vec<&'static config_generic> {
    // SAFETY: only placeholders are ever freed, and none of them is kept.
    DEFINED.with_borrow_mut(|(libraries, defined)| unsafe {
        let now = pg_sys::EstimateLibraryStateSpace();
        if *libraries != now {
            *defined = compat::settings();
            defined.retain(|&s| (*s).flags as u32 & pg_sys::GUC_CUSTOM_PLACEHOLDER == 0);
            *libraries = now;
        }
        let all = defined.iter().map(|&setting| &*setting);
        all.filter(|setting| test(setting)).collect()
    })
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn copy(text: *const c_char) -> Vec<u8> {
    // SAFETY: by this function's contract.
    if text.is_null() { Vec::new() } else { unsafe { CStr::from_ptr(text) }.to_bytes().to_vec() }
}

fn is_open(setting: &config_generic) -> bool {
    setting.flags as u32 & pg_sys::GUC_SUPERUSER_ONLY == 0
}

/// Its name, with its value unless that is free text, which may be a secret.
fn shown(setting: &config_generic) -> Vec<u8> {
    // SAFETY: the name is that of a defined setting, and the value is ours to free.
    unsafe {
        let mut shown = copy(setting.name);
        if is_open(setting) && setting.vartype != pg_sys::config_type::PGC_STRING {
            let with_unit =
                pg_sys::GetConfigOptionByName(setting.name, std::ptr::null_mut(), false);
            shown.extend([b"=", &copy(with_unit)[..]].concat());
            pg_sys::pfree(with_unit.cast());
        }
        shown
    }
}

/// The name and value of each setting that is not as the session began, and the same for showing.
fn changes(ignored: &[&CStr]) -> Vec<(Vec<u8>, Vec<u8>)> {
    // SAFETY: the names are those of defined settings. The values are in a static buffer, and are
    // copied at once. Only GetConfigOption() may be asked about a setting that is kept secret.
    let change = |setting: &config_generic| unsafe {
        let name = CStr::from_ptr(setting.name);
        let value = copy(pg_sys::GetConfigOption(setting.name, false, false));
        if HARMLESS.contains(&name)
            || ignored.contains(&name)
            || (is_open(setting) && value == copy(pg_sys::GetConfigOptionResetString(setting.name)))
        {
            return None;
        }
        Some(([b"\0", name.to_bytes(), b"=", &value[..]].concat(), shown(setting)))
    };
    let set = settings_where(|setting| setting.source == pg_sys::GucSource::PGC_S_SESSION);
    let mut changes = Vec::from_iter(set.into_iter().filter_map(change));
    changes.sort();
    changes
}

/// Those that EXPLAIN (SETTINGS) would list, where a file, the role, the database or the connection
/// gave the value that holds. Free text is left out: it names each variant's own schema.
fn planner_settings() -> Vec<Vec<u8>> {
    // SAFETY: as in `changes`.
    let is_as_configured = |setting: &config_generic| unsafe {
        copy(pg_sys::GetConfigOption(setting.name, false, false))
            == copy(pg_sys::GetConfigOptionResetString(setting.name))
    };
    let settings = settings_where(|setting| {
        setting.flags as u32 & pg_sys::GUC_EXPLAIN != 0
            && setting.reset_source >= pg_sys::GucSource::PGC_S_FILE
            && setting.vartype != pg_sys::config_type::PGC_STRING
            && is_open(setting)
    });
    let mut all = Vec::from_iter(settings.into_iter().filter(|s| is_as_configured(s)).map(shown));
    all.sort();
    all
}

/// What tells this session's configuration from another's, for a hash.
pub fn configured() -> Vec<u8> {
    planner_settings().concat()
}

/// All that keeps a statement's runs apart, in brackets after a space; or nothing.
pub fn in_full() -> Vec<u8> {
    let all = changes(&[]).into_iter().map(|(_, shown)| shown).chain(planner_settings());
    let all = Vec::from_iter(all).join(&b' ');
    if all.is_empty() { all } else { [b" [", &all[..], b"]"].concat() }
}

/// As much of `start` as fits, the changed settings if there are any, and a hash of those and `whole`.
pub fn label(start: &[u8], whole: &[u8], ignored: &[&CStr]) -> Label {
    let (exact, shown): (Vec<_>, Vec<_>) = changes(ignored).into_iter().unzip();
    let mut end = shown.join(&b' ');
    if !end.is_empty() {
        end = [b" [", end[..end.len().min(SHOWN)].trim_ascii_end(), b"]"].concat();
    }
    let hash = digest::of_bytes(&[whole, &exact.concat()].concat()) as u32;
    end.extend(format!(" #{hash:08x}").bytes());
    let start = start[..start.len().min(Label::BYTES - end.len())].trim_ascii_end();
    Label::new([start, &end].concat().trim_ascii_start())
}

/// Just `text`, unless a setting was changed. `ignored` are those that the probe sets itself.
pub fn plain_label(text: &[u8], ignored: &[&CStr]) -> Label {
    if changes(ignored).is_empty() { Label::new(text) } else { label(text, text, ignored) }
}
