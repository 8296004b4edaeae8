//! Tuning, and its files.

use serde_json::{Value, json};
use tilekit::{DType, Device, Epilogue, Gemm, Selector, TensorDesc, Tuning};

use crate::support::command::Folder;
use crate::support::{counting, device, on_gpu};

/// A file of each format, and the cases that it was made from. Neither ever changes.
const FORMAT_1: &str = include_str!("stored/tuning-1.json");
const CASES_1: &str = include_str!("stored/cases-1.txt");
const EMULATOR: &str = "--device emulator --arch sm_80";
const CASE: &str = "copy --shape 64x72 --permute 1,0";

fn stored(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&folder.read(name)).unwrap()
}

fn problems(file: &Value) -> Vec<&String> {
    file["cards"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|card| card.as_object().unwrap().keys())
        .collect()
}

/// A folder with `t.json`, whose one entry is for `CASE` and names `instance`.
fn naming(instance: &str) -> Folder {
    let folder = Folder::new();
    folder.write("cases.txt", CASE);
    folder.run("tune cases.txt --tuning t.json").passes();
    let mut file = stored(&folder, "t.json");
    let (card, problem) =
        (format!("{}, {}", device().name(), device().arch()), problems(&file)[0].clone());
    file["cards"][card][problem]["instance"] = instance.into();
    folder.write("t.json", file.to_string());
    folder
}

#[test]
fn the_fastest_of_all_that_apply_is_kept_and_then_taken() {
    let folder = Folder::new();
    folder.write("cases.txt", CASES_1);
    let tuned = folder.run("tune cases.txt --json").json();
    assert_eq!(problems(&stored(&folder, "tuning.json")).len(), tuned.len());
    assert!(tuned.iter().map(|one| one["trials"].as_array().unwrap().len()).sum::<usize>() > 40);
    let again = folder.run("run cases.txt --tuning tuning.json --json --repeat 1").json();
    for (tuned, again) in tuned.iter().zip(again) {
        let trials = tuned["trials"].as_array().unwrap();
        let time = |trial: &&Value| trial["time_us"].as_f64().unwrap_or(0.0);
        let fastest = trials.iter().min_by(|a, b| time(a).total_cmp(&time(b))).unwrap();
        assert_eq!([&tuned["instance"], &again["instance"]], [&fastest["instance"]; 2]);
        assert!(trials.iter().all(|trial| trial["time_us"].is_f64() == on_gpu()));
        // Its sums come in any order, so it does not compete with a gather.
        let scatters = |text: &Value| text.as_str().unwrap().contains("scatter");
        assert!(
            trials.iter().all(|trial| scatters(&trial["instance"]) == scatters(&tuned["case"]))
        );
    }
}

#[test]
fn a_stored_file_still_serves_each_of_its_cases() {
    let folder = Folder::new();
    folder.write("cases.txt", CASES_1);
    // As an editor on Windows saves it.
    folder.write("t.json", format!("\u{feff}{}", FORMAT_1.replace('\n', "\r\n")));
    let before: Value = serde_json::from_str(FORMAT_1).unwrap();
    for case in CASES_1.lines().filter(|line| !line.starts_with('#')) {
        let said = folder
            .run(&format!("explain {case} {EMULATOR} --tuning t.json --json"))
            .json()
            .remove(0);
        let entry = &before["cards"]["emulator, sm_80"][said["problem"].as_str().unwrap()];
        assert_eq!(entry["instance"], said["instance"], "{case}");
    }
    Tuning::new().save(folder.path("t.json")).unwrap();
    assert_eq!(stored(&folder, "t.json"), before);
}

#[test]
fn an_entry_serves_only_its_own_card_and_problem() {
    let folder = naming("COPY_ANY_ANY_R4");
    let takes_it = |case: &str| {
        folder.run(&format!("{case} --tuning t.json --json")).json()[0]["instance"]
            == "copy_any_any_r4"
    };
    assert!(takes_it(CASE) && !takes_it("copy --shape 64x80 --permute 1,0"));
    assert!(!takes_it(&format!("{CASE} --device emulator --arch sm_75")));
    assert!(
        folder
            .run(&format!("explain {CASE} --tuning t.json"))
            .passes()
            .contains("the tuning file has it")
    );
}

#[test]
fn an_instance_that_is_gone_or_does_not_apply_gets_one_warning_and_the_default() {
    for instance in ["copy_of_old", "copy_vector_b32_b32_v4_r1"] {
        let folder = naming(instance);
        let ran = folder.run(&format!("{CASE} --tuning t.json --json"));
        let result: Value = serde_json::from_str(&ran.out).unwrap();
        assert_eq!(result["instance"], folder.run(&format!("{CASE} --json")).json()[0]["instance"]);
        assert_eq!((ran.status, ran.err.lines().count()), (0, 1), "{}", ran.err);
        assert!(
            ran.err.starts_with(&format!("warning: the tuning has {instance} for")),
            "{}",
            ran.err
        );
    }
}

#[test]
fn a_damaged_file_is_reported_and_kept() {
    let folder = Folder::new();
    folder.write("cases.txt", CASE);
    for (text, message) in [
        (FORMAT_1[..200].to_owned(), "t.json: it is damaged, or is no tuning file: EOF"),
        (String::new(), "it is damaged"),
        (FORMAT_1.replacen("time_us", "remark", 1), "unknown field `remark`"),
        (
            json!({ "format": 2, "machines": [] }).to_string(),
            "it has format 2, and this release reads 1",
        ),
        ("[".repeat(100_000), "it is damaged"),
    ] {
        folder.write("t.json", &text);
        folder.run("tune cases.txt --tuning t.json").fails(2, message);
        folder.run("run cases.txt --tuning t.json").fails(2, message);
        assert!(
            Tuning::new().save(folder.path("t.json")).unwrap_err().to_string().contains(message)
        );
        assert!(folder.read("t.json") == text.as_bytes());
    }
    folder.run("run cases.txt --tuning absent.json").fails(2, "absent.json: ");
}

#[test]
fn processes_that_tune_together_lose_nothing() {
    let folder = &Folder::new();
    std::thread::scope(|scope| {
        for process in 0..6 {
            let cases: String =
                (1..=8).map(|nth| format!("copy --shape {}\n", 8 * process + nth)).collect();
            folder.write(&format!("{process}.txt"), cases);
            scope.spawn(move || folder.run(&format!("tune {process}.txt {EMULATOR}")).passes());
        }
    });
    assert_eq!(problems(&stored(folder, "tuning.json")).len(), 48);
    assert_eq!(folder.names()[6..], ["tuning.json", "tuning.json.lock"]);
}

#[test]
fn saving_what_was_only_read_keeps_a_newer_entry() {
    let folder = naming("older");
    let older = Tuning::open(folder.path("t.json")).unwrap();
    folder.run("tune cases.txt --tuning t.json").passes();
    for name in ["t.json", "new.json"] {
        older.save(folder.path(name)).unwrap();
        assert_eq!(stored(&folder, name).to_string().contains("older"), name == "new.json");
    }
}

#[test]
fn the_one_call_forms_are_tuned_and_then_use_the_tuning() {
    let mut tuning = Tuning::new();
    let contests = tuning.tune(&device(), |device| {
        let stream = device.stream()?;
        let (a, mut c) = (counting(&stream, 64).reshape([8, 8])?, stream.zeros::<f32>([8, 8])?);
        (0..3).try_for_each(|_| stream.gemm(&a, &a, &mut c, &Epilogue::new()))?;
        stream.copy(&a, &mut c)
    });
    let contests = contests.unwrap();
    let problems: Vec<_> = contests.iter().map(|contest| contest.problem()).collect();
    assert_eq!(
        problems,
        ["gemm workspace=33554432; f32[8x8]; f32[8x8]; f32[8x8]", "copy; f32[8x8]; f32[8x8]"]
    );
    let matrix = TensorDesc::new(DType::F32, [8, 8]).unwrap();
    let plan = Gemm::new().workspace(32 << 20).plan(
        &device().with_tuning(&tuning),
        &matrix,
        &matrix,
        &matrix,
    );
    assert_eq!(plan.unwrap().instance().name(), contests[0].winner().instance.name());
}

/// A copy kernel with the tiling and the arguments of a shipped one, which writes nothing.
mod copy_vector {
    pub use shipped::Tiling;
    use tilekit::kernels::arch::Gpu;
    use tilekit::kernels::grid::copy_vector as shipped;
    use tilekit::kernels::instance::{Kernel, Template, Tiled};

    pub struct Instance<S, D, C>(std::marker::PhantomData<(S, D, C)>);

    impl<S: Copy, D: Copy, C: Tiled<Tiling>> Kernel for Instance<S, D, C> {
        type Args = shipped::Args<S, D, C::Index>;
        const TEMPLATE: Template = Template::of::<shipped::Instance>();
        const THREADS: usize = 32;

        fn run(_: impl Gpu, _: &Self::Args) {}
    }
}

#[test]
fn an_instance_with_a_wrong_result_fails_the_tuning() {
    use tilekit::kernels::element::b32;
    use tilekit::kernels::instance::{Catalog, Line, Tiled, Visitor};
    use tilekit::kernels::{element::Element, layout::I32};

    struct Idle;
    impl Tiled<copy_vector::Tiling> for Idle {
        const TILING: copy_vector::Tiling = copy_vector::Tiling::DEFAULT;
        type Index = I32;
        type Registers<T: Element> = [T; 1];
    }
    impl Catalog for Idle {
        const PACKAGE: &str = "";
        const FOLDER: &str = "";

        fn visit(visitor: &mut impl Visitor) {
            let line = Line {
                kernel: "copy_vector",
                types: &["b32", "b32"],
                fields: &[],
                tiling: &Self::TILING,
            };
            visitor.visit::<copy_vector::Instance<b32, b32, Self>>(line);
        }
    }
    // SAFETY: the emulator reads no image.
    static IDLE: tilekit::Kernels =
        unsafe { tilekit::Kernels::new::<Idle>(&[("sm_80", "copy_vector", &[])]) };

    let (device, mut tuning) =
        (Device::open(Selector::Emulator).unwrap().with_kernels(&IDLE), Tuning::new());
    let vector = TensorDesc::new(DType::F32, [64]).unwrap();
    let outcome =
        tuning.tune(&device, |device| tilekit::CopyOp::new().plan(device, &vector, &vector));
    assert!(matches!(outcome, Err(tilekit::Error::Disagreement { .. })), "{outcome:?}");
}
