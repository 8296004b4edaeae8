//! Copies between devices.

use std::sync::Arc;

use crate::base::{Error, Result};
use crate::runtime::tensor::Buffer;
use crate::runtime::{Event, Stream, Tensor};

impl Stream {
    /// As [`copy`](Self::copy), from a tensor on the device of `source_stream` to one on this
    /// stream's. The copy follows the earlier work of both streams, and precedes their later work.
    ///
    /// Between GPUs of one vendor the driver moves the bytes, and the host does not wait. Otherwise
    /// they pass through the host, which does.
    pub fn copy_from_device(
        &self,
        source_stream: &Stream,
        source: &Tensor,
        destination: &mut Tensor,
    ) -> Result<()> {
        const ACTION: &str = "copy between devices";
        Error::check_shape("destination", source.shape(), destination.shape())?;
        let (from, to) = (source_stream.running(ACTION)?, self.running(ACTION)?);
        let (theirs, ours) = (&from.1.backend, &to.1.backend);
        let between_events = |copy: &mut dyn FnMut() -> Result<()>| {
            Event::record(theirs, from.0, false)?.precede(&**ours, to.0)?;
            copy()?;
            Event::record(ours, to.0, false)?.precede(&**theirs, from.0)
        };
        if Arc::ptr_eq(theirs, ours) {
            return between_events(&mut || self.copy(source, destination));
        }

        let source = source_stream.packed(source)?;
        let own_vendor = ours.peer().map(|(vendor, _)| vendor);
        let peer = theirs.peer().filter(|&(vendor, _)| Some(vendor) == own_vendor);
        self.fill_packed(source.dtype(), destination, |packed| {
            let Some((_, context)) = peer else {
                let bytes = source_stream.download_bytes(&source)?;
                return self.upload_bytes_into(&bytes, &mut packed.clone());
            };
            let (address, bytes) = (packed.address(), source.desc().bytes());
            let mut copy = || ours.copy_peer(to.0, address, (context, source.address()), bytes);
            // Buffers are locked in the order of their addresses, so opposite copies cannot deadlock.
            let mut ends = [(from, source.buffer()), (to, packed.buffer())];
            ends.sort_unstable_by_key(|(_, buffer)| Arc::as_ptr(buffer));
            let [outer, inner] = ends;
            Buffer::use_on(outer.0, &mut [outer.1], || {
                Buffer::use_on(inner.0, &mut [inner.1], || between_events(&mut copy))
            })
        })
    }
}
