//! The tests of `edit`. They have a file of their own because that one is part of every image's hash.

use crate::edit::*;

#[test]
fn an_edit_that_does_not_match_is_an_error() {
    let layout = "target datalayout = \"e-p6:32:32\"\n";
    assert!(shorten_shared_pointers(layout).unwrap().contains("e-p3:32:32-p6:32:32"));
    assert!(shorten_shared_pointers(&layout.replace("p6", "p7")).is_err());

    let group = "\nattributes #0 = { noinline \"target-cpu\"=\"gfx90a\" }\n";
    let marked = mark_functions(&drop_processor(group, "gfx90a").unwrap()).unwrap();
    assert_eq!(marked, "\nattributes #0 = { convergent alwaysinline }\n");
    assert!(mark_functions(layout).is_err());
    assert!(drop_processor(group, "gfx942").is_err());
    assert!(drop_processor(&(group.to_owned() + &group.replace("90a", "942")), "gfx90a").is_err());

    let barrier = "call void asm sideeffect \"bar.sync 0;\", \"\"(), !srcloc !1\n";
    assert!(mark_assembly(barrier).unwrap().contains("() convergent, !srcloc"));
    assert!(mark_assembly(&barrier.replace("srcloc", "location")).is_err());

    assert_eq!(drop_block_size(")\n.maxntid 256\n{\n").unwrap(), ")\n{\n");
    assert!(drop_block_size(")\n.reqntid 256\n{\n").is_err());
}
