//! `tilekit soak`.

use std::collections::BTreeSet;

use tilekit::instances;

use crate::support::command::Folder;
use crate::support::device;

#[test]
fn a_soak_runs_and_checks_every_instance() {
    let results = Folder::new().run("soak --json --seed 5").json();
    assert!(results.iter().all(|result| result["ok"] == true && result["max_error"].is_f64()));
    let ran: BTreeSet<_> =
        results.iter().map(|result| result["instance"].as_str().unwrap()).collect();
    let built = instances().iter().filter(|instance| instance.is_built_for(device().arch()));
    assert_eq!(ran, built.map(|instance| instance.name()).collect());
}

#[test]
fn the_lines_follow_the_seed_and_each_repeats_its_case() {
    let folder = Folder::new();
    let soak = "soak --cases 12 --tiling tile=64x64x8";
    let list = |seed| folder.run(&format!("{soak} --list --seed {seed}")).passes();
    assert!(list(1) == list(1) && list(1) != list(2));
    folder.write("cases.txt", list(1));
    let outcomes = |command: &str| {
        let results = folder.run(&format!("{command} --json")).json().into_iter();
        results
            .map(|one| ["case", "instance", "max_error"].map(|key| one[key].clone()))
            .collect::<Vec<_>>()
    };
    let soaked = outcomes(&format!("{soak} --seed 1"));
    assert_eq!((soaked.len(), &soaked), (12, &outcomes("run cases.txt --repeat 1")));
    assert!(folder.run(soak).passes().ends_with("12 passed, 0 failed\n"));
    folder.run("soak --tiling tile=9x9").fails(2, "no built instance has tiling `tile=9x9`");
}

#[test]
fn views_change_the_strides_and_not_the_result() {
    let (folder, case) = (Folder::new(), "col2im --image 2x3x6x7 --filter 3 --pad 1 --accumulate");
    let run = |views: String| {
        folder.run(&format!("{case} {views} --repeat 1 --output out.npy")).passes();
        (folder.read("out.npy"), folder.run(&format!("explain {case} {views} --json")).json())
    };
    let (plain, _) = run(String::new());
    let mut problems = String::new();
    for seed in 0..6 {
        let (result, explained) = run(format!("--views {seed}"));
        assert!(result == plain);
        problems += explained[0]["problem"].as_str().unwrap();
    }
    assert!(
        ["strides=", ",-", "aligned="].iter().all(|word| problems.contains(word)),
        "{problems}"
    );
}
