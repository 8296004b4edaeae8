//! A launch's argument block as bytes, for other loaders.

use serde_json::{Value, json};
use tilekit_kernels::arch::TensorMap;

use super::{Explanation, REGION, bind};
use crate::plan::Launch;

const WORD: usize = size_of::<u64>();

impl Explanation {
    /// The block as if every tensor were at address 0, and the words that each address is added to.
    /// Nothing is known of the padding in the arguments of another crate's operation.
    pub(super) fn arguments(&self, launch: &Launch) -> Option<Value> {
        let at_zero = vec![0; self.addresses.len()];
        let (plain, mut addresses) = (bytes(launch, &at_zero)?, Vec::new());
        for place in (0..at_zero.len()).filter(|&place| self.addresses[place] != 0) {
            let mut moved = at_zero.clone();
            moved[place] = REGION;
            let moved = bytes(launch, &moved)?;
            let word = |bytes: &[u8], at| bytemuck::pod_read_unaligned::<u64>(&bytes[at..][..WORD]);
            for offset in (0..plain.len() / WORD).map(|nth| nth * WORD) {
                if word(&moved, offset).wrapping_sub(word(&plain, offset)) == REGION {
                    addresses.push(json!({ "offset": offset, "tensor": self.name(place) }));
                }
            }
        }
        let map = |&offset: &usize| {
            // SAFETY: the launch has a map there, and any bytes are a valid one.
            let map = unsafe { plain[offset..].as_ptr().cast::<TensorMap>().read_unaligned() };
            let TensorMap { spatial_axes, lower, upper, steps, .. } = map;
            let im2col = json!({ "spatial_axes": spatial_axes, "lower": lower, "upper": upper, "steps": steps });
            json!({
                "im2col": (spatial_axes > 0).then_some(im2col),
                "offset": offset,
                "element_bytes": map.element_bytes,
                "lengths": map.lengths,
                "strides": map.strides,
                "box": [128 / map.element_bytes, map.box_rows, 1, 1, 1],
            })
        };
        Some(json!({
            "bytes": plain.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
            "addresses": addresses,
            "tensor_maps": launch.dispatch.maps.iter().map(map).collect::<Vec<_>>(),
        }))
    }
}

/// With zeros for its padding.
fn bytes(launch: &Launch, addresses: &[u64]) -> Option<Vec<u8>> {
    let (mut bytes, mut fields) = (vec![0; launch.instance().args_bytes], Vec::new());
    launch.fields?(0, &mut fields);
    bind(launch, addresses, &mut |block| {
        for field in &fields {
            // SAFETY: these bytes of the block are initialised, by the contract of `Fields`.
            let own = unsafe { std::slice::from_raw_parts(block.add(field.start), field.len()) };
            bytes[field.clone()].copy_from_slice(own);
        }
        Ok(())
    })
    .ok()?;
    Some(bytes)
}
