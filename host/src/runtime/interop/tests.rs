//! The rules of a loan, on the emulator, whose memory is the host's.

use std::cell::Cell;

use super::*;
use crate::base::{DType, Result};
use crate::ops::Epilogue;
use crate::runtime::{Device, Graph, Selector, Tensor};

fn borrowed() -> BorrowedStream<()> {
    let device = Device::open(Selector::Emulator).unwrap();
    // SAFETY: the emulator ignores the handle.
    let stream = unsafe { device.borrow_stream(std::ptr::without_provenance_mut(7)) }.unwrap();
    BorrowedStream { stream, lender: () }
}

fn lend<'a>(scope: &mut Scope<'a, ()>, slice: &'a mut [f32], is_writable: bool) -> Tensor {
    let address = slice.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: it is borrowed for `'a`.
    unsafe { scope.lend((address, ()), DType::F32, slice.len(), is_writable) }.unwrap()
}

#[track_caller]
fn refused<T: fmt::Debug>(result: Result<T>, text: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(text), "{error}");
}

#[test]
fn a_loan_serves_only_its_stream_and_ends_with_its_scope() {
    let (stream, mut from, mut to) = (borrowed(), [1.0, 2.0], [0.0; 2]);
    let (source, mut kept) = stream.scope(|scope| {
        let (source, mut output) = (lend(scope, &mut from, false), lend(scope, &mut to, true));
        refused(stream.device().stream().unwrap().copy(&source, &mut output), "another stream");
        stream.copy(&source.flip(0).unwrap(), &mut output).unwrap();
        (source, output)
    });
    let graph = Graph::record(stream.device(), |recorder| recorder.copy(&source, &mut kept));
    refused(graph.unwrap().run(&stream), "outlived its scope");
    refused(stream.copy(&source, &mut kept), "outlived its scope");
    refused(stream.download::<f32>(&kept), "outlived its scope");
    assert_eq!(to, [2.0, 1.0]);
}

#[test]
fn an_input_is_never_written() {
    let (stream, mut one) = (borrowed(), [1.0]);
    let zero = stream.zeros::<f32>([1, 1]).unwrap();
    stream.scope(|scope| {
        let mut input = lend(scope, &mut one, false).reshape([1, 1]).unwrap();
        refused(stream.copy(&zero, &mut input), "only for reading");
        refused(stream.gemm(&zero, &zero, &mut input, &Epilogue::new()), "only for reading");
    });
    assert_eq!(one, [1.0]);
}

#[test]
fn a_guard_is_held_until_the_scope_ends() {
    struct Sets<'a>(&'a Cell<bool>);
    impl Drop for Sets<'_> {
        fn drop(&mut self) {
            self.0.set(true);
        }
    }
    let (stream, is_dropped) = (borrowed(), Cell::new(false));
    stream.scope(|scope| {
        // SAFETY: there are no elements.
        drop(unsafe { scope.lend((0, Sets(&is_dropped)), DType::F32, 0, true) }.unwrap());
        assert!(!is_dropped.get());
    });
    assert!(is_dropped.get());
}
