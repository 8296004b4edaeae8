//! Moving elements into tensors that exist, through pinned memory, and between devices.

use tilekit::ndarray::arr2;
use tilekit::{DType, Device, Selector};

use crate::support::{counting, device, download, on_gpu, refused, stream};

#[test]
fn an_upload_overwrites_any_view_and_nothing_else() {
    let stream = stream();
    let matrix = counting(&stream, 6).reshape([2, 3]).unwrap();
    let mut view = matrix.slice(1, 1..3).unwrap().permute([1, 0]).unwrap();
    stream.upload_into(&arr2(&[[10f32, 20.0], [30.0, 40.0]]), &mut view).unwrap();
    stream.upload_bytes_into(&7f32.to_le_bytes(), &mut matrix.strided([], [], 3).unwrap()).unwrap();
    refused(stream.upload_into(&[1f32, 2.0], &mut view), "must have shape [2, 2]");
    refused(stream.upload_into(&arr2(&[[1i32, 2], [3, 4]]), &mut view), "must be f32");
    refused(stream.upload_bytes_into(&[0; 15], &mut view), "[16], not [15]");
    let mut repeated = matrix.strided([2], [0], 0).unwrap();
    refused(stream.upload_into(&[1f32, 2.0], &mut repeated), "overlaps itself");
    assert_eq!(download::<f32>(&stream, &matrix), [1.0, 10.0, 30.0, 7.0, 20.0, 40.0]);
}

#[test]
fn zeros_are_cleared_in_memory_that_was_used_before() {
    let stream = stream();
    drop(counting(&stream, 1000));
    assert_eq!(download::<f32>(&stream, &stream.zeros::<f32>([1000]).unwrap()), [0.0; 1000]);
    let unwritten = stream.empty_of(DType::F32, [2, 3]).unwrap();
    assert!(on_gpu() || download::<f32>(&stream, &unwritten).iter().all(|x| x.is_nan()));
}

#[test]
fn a_pinned_buffer_is_refilled_only_after_its_upload() {
    let length = if on_gpu() { 1 << 24 } else { 1 << 8 };
    let (stream, mut pinned) = (stream(), device().pinned(4 * length).unwrap());
    let rows = stream.empty::<i32>([4, length]).unwrap();
    for row in 0..4 {
        pinned.as_mut_slice().unwrap().fill(row as i32);
        stream.upload_async(&pinned, &mut rows.slice(0, row..row + 1).unwrap()).unwrap();
    }
    let other = device().stream().unwrap();
    other.download_async(&rows.slice(1, length - 1..length).unwrap(), &mut pinned).unwrap();
    assert_eq!(pinned.as_slice::<i32>().unwrap()[..5], [0, 1, 2, 3, 3]);
    refused(stream.download_async(&rows, &mut pinned), "pinned");
    let foreign = Device::open(Selector::Emulator).unwrap().pinned(4).unwrap();
    refused(stream.upload_async(&foreign, &mut stream.empty::<u8>([4]).unwrap()), "another device");
}

#[test]
fn an_event_orders_memory_that_tilekit_does_not_track() {
    let length = if on_gpu() { 1 << 24 } else { 1 << 8 };
    let (writer, reader) = (stream(), stream());
    let (source, zeros) = (counting(&writer, length), writer.zeros::<f32>([length]).unwrap());
    let owner = writer.zeros::<f32>([length]).unwrap();
    // SAFETY: the owner outlives the download.
    let mut shared =
        unsafe { device().borrow_memory(owner.address(), DType::F32, length) }.unwrap();
    let start = writer.record_event().unwrap();
    (0..100).for_each(|_| writer.copy(&zeros, &mut shared).unwrap());
    writer.copy(&source, &mut shared).unwrap();
    let end = writer.record_event().unwrap();
    reader.wait_event(&end).unwrap();
    assert_eq!(download::<f32>(&reader, &shared.slice(0, 4..6).unwrap()), [5.0, 6.0]);
    assert!(end.is_complete().unwrap());
    assert_eq!(end.elapsed_since(&start).unwrap().is_some_and(|time| !time.is_zero()), on_gpu());
}

#[test]
fn a_copy_between_devices_takes_any_views_and_converts() {
    let (near, far) = (stream(), Device::open(Selector::Emulator).unwrap().stream().unwrap());
    let source = counting(&near, 6).reshape([2, 3]).unwrap().permute([1, 0]).unwrap();
    let (mut there, back) = (far.empty::<i32>([3, 2]).unwrap(), near.zeros::<f64>([3, 3]).unwrap());
    far.copy_from_device(&near, &source, &mut there).unwrap();
    near.copy_from_device(&far, &there, &mut back.slice(1, 1..3).unwrap()).unwrap();
    assert_eq!(download::<f64>(&near, &back), [0.0, 1.0, 4.0, 0.0, 2.0, 5.0, 0.0, 3.0, 6.0]);
    refused(near.copy_from_device(&far, &there, &mut back.clone()), "must have shape [3, 2]");
    refused(far.copy_from_device(&near, &there.clone(), &mut there), "another device");
}

#[test]
fn a_gpu_says_how_much_memory_is_free() {
    let info = device().memory_info().unwrap();
    assert_eq!(info.is_some_and(|info| 0 < info.free && info.free < info.total), on_gpu());
}
