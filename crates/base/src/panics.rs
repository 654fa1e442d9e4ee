//! Calls into libraries that panic on damaged input.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local!(static CONTAINED: Cell<bool> = const { Cell::new(false) });

/// The result of `call`, or `None` if it panics. Such a panic prints nothing, since the caller
/// makes an error of it. Any other goes to the hook that was set before the first call.
///
/// What `call` was changing may be left half changed.
pub fn contain<T>(call: impl FnOnce() -> T) -> Option<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !CONTAINED.get() {
                previous(panic);
            }
        }));
    });
    let outer = CONTAINED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    CONTAINED.set(outer);
    outcome.ok()
}
