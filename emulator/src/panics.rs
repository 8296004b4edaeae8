//! A kernel's panic, with its place in the source. Only a panic hook is told that.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static LAST_SITE: RefCell<String> = const { RefCell::new(String::new()) };
}

/// What `work` gives, or else a description of its panic.
pub fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    // Setting a hook while unwinding would abort.
    if !HOOK.is_completed() && !std::thread::panicking() {
        HOOK.call_once(|| {
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                let site = info.location().map_or(String::new(), |site| format!(" at {site}"));
                LAST_SITE.try_with(|last| last.replace(site)).ok();
                earlier(info);
            }));
        });
    }
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        format!("it panicked{}: {text}", LAST_SITE.take())
    })
}
