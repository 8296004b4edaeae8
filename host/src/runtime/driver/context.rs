//! Whose context a GPU is used through, and the modules that are loaded in it.

use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use tilekit_kernels::arch::Vendor;

use super::functions::Functions;
use super::out;
use super::table::{CAPTURE_RELAXED, Table, absent};
use crate::base::Result;
use crate::runtime::backend::Handle;

/// HIP's context calls are deprecated. There each GPU is its own context, whose handle is its
/// number.
pub struct Context {
    pub table: &'static Table,
    pub handle: Handle,
    /// Its GPU's number, which is also the driver's handle for it.
    pub device: c_int,
    /// What keeps a caller's context alive. Without it, this is a primary context that we retain.
    keeper: Option<Box<dyn Send + Sync>>,
}

impl Context {
    pub fn primary(table: &'static Table, number: usize) -> Result<Self> {
        // SAFETY: these calls need no context, and write only through the pointers given.
        unsafe {
            let count = out(|count| table.device_count(count))? as usize;
            if number >= count {
                let reason = format!("number {number} was asked for, and the driver finds {count}");
                return Err(absent(table.vendor, reason));
            }
            let device = out(|device| table.device(device, number as c_int))?;
            let handle = match table.vendor {
                Vendor::Nvidia => out(|context| table.retain_context(context, device))?,
                Vendor::Amd => Handle(number),
            };
            Ok(Self { table, handle, device, keeper: None })
        }
    }

    /// # Safety
    /// `handle` is a live context of CUDA's. If it is not primary, it stays so until `keeper` is
    /// dropped.
    pub unsafe fn borrowed(
        table: &'static Table,
        handle: Handle,
        keeper: Box<dyn Send + Sync>,
    ) -> Result<Self> {
        if handle == Handle::default() {
            return Err(absent(table.vendor, "the context is null"));
        }
        let mut own = Self { table, handle, device: 0, keeper: Some(keeper) };
        // SAFETY: the context is current, and the calls write only through the pointers given.
        let (device, has_primary) = own.enter(|table| unsafe {
            let device = out(|device| table.current_device(device))?;
            Ok((device, out(|is_active| table.primary_state(device, &mut 0, is_active))? != 0))
        })?;
        own.device = device;
        // Retaining a primary context that is not there would make one.
        let primary = has_primary.then(|| Self::primary(table, device as usize)).transpose()?;
        Ok(primary.filter(|primary| primary.handle == handle).unwrap_or(own))
    }

    /// Makes it current for `work`, whose calls spoil no capture on another stream.
    ///
    /// While any thread captures a graph in the default mode, allocating, freeing and waiting fail
    /// and invalidate the capture, unless the calling thread is in the relaxed mode.
    pub fn enter<T>(&self, work: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
        self.enter_to_enqueue(|table| {
            let mut mode = CAPTURE_RELAXED;
            // SAFETY: it swaps one number with the thread's.
            let mut swap = || unsafe { table.exchange_capture_mode(&raw mut mode) };
            swap()?;
            let result = work(table);
            swap().and(result)
        })
    }

    /// Makes it current for `work`, and leaves the thread's current context as it was found. That
    /// is enough for calls that only queue work.
    pub fn enter_to_enqueue<T>(&self, work: impl FnOnce(&Table) -> Result<T>) -> Result<T> {
        let table = self.table;
        // SAFETY: the context is live for as long as `self`.
        unsafe {
            if table.vendor == Vendor::Amd {
                let found = out(|device| table.current_device(device))?;
                if found == self.device {
                    return work(table);
                }
                table.set_device(self.device)?;
                let result = work(table);
                return table.set_device(found).and(result);
            } else if out(|context| table.current_context(context))? == self.handle {
                return work(table);
            }
            table.push_context(self.handle)?;
            let result = work(table);
            out(|popped| table.pop_context(popped)).and(result)
        }
    }

    /// Modules are never unloaded, because a caller's graph may hold their functions: they end with
    /// the context. So that each is loaded once, they are kept under the context's id, which is not
    /// reused as its address is. Drivers before CUDA 12 give none.
    pub fn functions(&self) -> Arc<Functions> {
        type ById = HashMap<(Vendor, u64), Arc<Functions>>;
        static ALL: LazyLock<Mutex<ById>> = LazyLock::new(Mutex::default);
        let id = match self.table.vendor {
            // SAFETY: the context is live.
            Vendor::Nvidia => out(|id| unsafe { self.table.context_id(self.handle, id) }),
            Vendor::Amd => Ok(self.device as u64),
        };
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        id.map(|id| all.entry((self.table.vendor, id)).or_default().clone()).unwrap_or_default()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if self.keeper.is_none() && self.table.vendor == Vendor::Nvidia {
            // SAFETY: this releases what `primary` retained.
            _ = unsafe { self.table.release_context(self.device) };
        }
    }
}
