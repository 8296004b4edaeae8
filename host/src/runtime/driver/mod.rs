//! A GPU, through its vendor's driver.

/// Runs driver calls in a [`Context`].
macro_rules! driver {
    ($context:expr, |$table:ident| $calls:expr) => {
        driver!($context, enter, |$table| $calls)
    };
    ($context:expr, $enter:ident, |$table:ident| $calls:expr) => {
        // SAFETY: handles and addresses are live by the contract of `Backend`, and every pointer is
        // to a value that outlives the call.
        $context.$enter(|$table| unsafe { $calls })
    };
}

mod allocator;
mod context;
mod functions;
mod gpu;
mod library;
mod properties;
mod table;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use context::Context;
use gpu::Gpu;
use table::{NOT_READY, Table};
use tilekit_kernels::arch::Vendor;

use crate::base::{Error, Result};
use crate::runtime::backend::{Backend, Handle};

const EVENT_UNTIMED: u32 = 2;

/// Opens a GPU through its primary context.
pub fn open(vendor: Vendor, number: usize) -> Result<Arc<dyn Backend>> {
    share(Context::primary(Table::get(vendor)?, number)?)
}

/// Opens the GPU of a caller's CUDA context, and gives its number too.
///
/// # Safety
/// That of [`Context::borrowed`].
pub unsafe fn borrow(
    context: Handle,
    keeper: Box<dyn Send + Sync>,
) -> Result<(Arc<dyn Backend>, usize)> {
    // SAFETY: by the caller.
    let context = unsafe { Context::borrowed(Table::get(Vendor::Nvidia)?, context, keeper) }?;
    let number = context.device as usize;
    Ok((share(context)?, number))
}

/// # Safety
/// `stream` is live.
#[cfg(feature = "cust")]
pub unsafe fn context_of(stream: Handle) -> Result<Handle> {
    // SAFETY: by the caller.
    out(|context| unsafe { Table::get(Vendor::Nvidia)?.stream_context(stream, context) })
}

/// While a context is open, opening it again gives the same back end, so tensors are shared.
fn share(context: Context) -> Result<Arc<dyn Backend>> {
    static OPEN: Mutex<Vec<(Vendor, Handle, Weak<Gpu>)>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    open.retain(|(.., gpu)| gpu.strong_count() > 0);
    let (vendor, handle) = (context.table.vendor, context.handle);
    let known = open.iter().find(|other| (other.0, other.1) == (vendor, handle));
    if let Some(gpu) = known.and_then(|(.., gpu)| gpu.upgrade()) {
        return Ok(gpu);
    }
    let gpu = Arc::new(Gpu::new(context)?);
    open.push((vendor, handle, Arc::downgrade(&gpu)));
    Ok(gpu)
}

/// Calls a function that returns its result through a pointer.
fn out<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

fn is_complete(context: &Context, event: Handle) -> Result<bool> {
    match driver!(context, |table| table.query_event(event)) {
        Err(Error::Driver { code: NOT_READY, .. }) => Ok(false),
        result => result.map(|()| true),
    }
}
