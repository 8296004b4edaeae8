//! From unoptimised IR to PTX or a code object.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tilekit_kernels::arch::{Arch, Vendor};

use crate::tools::run;
use crate::{Entry, Job, edit};

/// `O3` alone leaves arrays on the stack, because its input has had no optimisation at all. So each
/// function first has its tiling folded in and its loops unrolled, in half the time of a second
/// `O3`.
fn passes() -> String {
    let fold = "sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>";
    let unroll = "loop-mssa(loop-rotate),loop(indvars,loop-unroll-full),sroa,early-cse<memssa>,\
                  sccp,instcombine<no-verify-fixpoint>,simplifycfg";
    let each = format!("cgscc(inline,function({fold},{fold},{unroll},{unroll}))");
    format!("-passes=internalize,globaldce,{each},default<O3>")
}

/// Addresses in NVIDIA's shared memory are 32 bits wide, which lets constants fold into accesses.
const SHORT_POINTERS: &str = "-nvptx-short-ptr";

const TUNING: [&str; 7] = [
    // The passes name no values either.
    "-discard-value-names",
    // The module was verified when it was linked.
    "-disable-verify",
    // Unroll every loop of constant length, and no other.
    "-unroll-threshold=1000000",
    "-unroll-runtime=false",
    "-unroll-allow-peeling=false",
    // Vectors are explicit in the source, and ones that LLVM adds keep arrays on the stack.
    "-vectorize-slp=false",
    // This search is quadratic over unrolled branches, and what it finds is always near.
    "-memdep-block-number-limit=16",
];

/// Joins `ir`, the prelude and an entry point for each instance into one module in `folder`.
pub fn link(job: &Job, arch: Arch, ir: &str, entries: &[&Entry], folder: &Path) -> Result<PathBuf> {
    let ir = edit::mark_functions(&match arch.vendor() {
        Vendor::Nvidia => edit::mark_assembly(&edit::shorten_shared_pointers(ir)?)?,
        Vendor::Amd => edit::drop_processor(&edit::drop_nonnull(ir), arch.processor())?,
    })?;
    let mut prelude: String =
        ir.lines().filter(|line| line.starts_with("target ")).flat_map(|l| [l, "\n"]).collect();
    prelude += include_str!("prelude.ll");
    prelude += match arch.vendor() {
        // ptxas would unroll the remaining loops, which are short, at a cost in registers.
        Vendor::Nvidia => "module asm \".pragma \\22nounroll\\22;\"\n",
        Vendor::Amd => include_str!("prelude-amdgpu.ll"),
    };
    prelude.extend(entries.iter().map(|entry| entry_point(arch, entry)));

    let file = |name: &str| folder.join(name);
    fs::write(file("marked.ll"), ir)?;
    fs::write(file("prelude.ll"), prelude)?;
    let mut link = job.tools.command("llvm-link")?;
    run(link
        .arg("--only-needed")
        .args([file("prelude.ll"), file("marked.ll")])
        .arg("-o")
        .arg(file("linked.bc")))?;
    Ok(file("linked.bc"))
}

/// Rust's own kernel ABI passes a struct as a pointer on AMD, so entry points are written here.
fn entry_point(arch: Arch, entry: &Entry) -> String {
    let Entry { name, threads, args_bytes: bytes, args_alignment: align, .. } = entry;
    let cap = entry.resident(arch).map_or(String::new(), |n| format!(r#" "nvvm.minctasm"="{n}""#));
    let cluster = Some(entry.cluster).filter(|&blocks| blocks > 1);
    let cluster = cluster.map_or(String::new(), |n| format!(r#" "nvvm.cluster_dim"="{n},1,1""#));
    let (signature, args) = match arch.vendor() {
        Vendor::Nvidia => (
            format!(
                r#"ptx_kernel void @{name}(ptr byval([{bytes} x i8]) align {align} "nvvm.grid_constant" %block) "nvvm.maxntid"="{threads}"{cap}{cluster}"#
            ),
            "bitcast ptr %block to ptr",
        ),
        // An accumulator in CDNA's AGPRs would be copied out and back in every loop.
        Vendor::Amd => (
            format!(
                r#"amdgpu_kernel void @{name}(ptr addrspace(4) byref([{bytes} x i8]) align {align} %block) "amdgpu-flat-work-group-size"="{threads},{threads}" "amdgpu-agpr-alloc"="0""#
            ),
            "addrspacecast ptr addrspace(4) %block to ptr",
        ),
    };
    format!(
        "declare void @{name}_body(ptr)
define {signature} convergent {{
  %args = {args}
  call void @{name}_body(ptr %args) alwaysinline
  ret void
}}
"
    )
}

/// Whether `ir` asks which of AMD's architectures it is on, so that each is optimised apart.
pub fn depends_on_arch(ir: &str) -> bool {
    ir.contains("@tilekit_arch(")
}

/// Cuts `entry` out of `module`, optimises it, and returns the file of its IR.
pub fn optimise(job: &Job, arch: Arch, module: &Path, entry: &Entry) -> Result<PathBuf> {
    let file = |extension| job.work(arch).join(&entry.name).with_extension(extension);
    let (name, number) = (&entry.name, arch as u8);
    let root = format!(
        "declare void @{name}()
@root = global ptr @{name}
define i8 @tilekit_arch() alwaysinline {{ ret i8 {number} }}"
    );
    fs::create_dir_all(job.work(arch))?;
    fs::write(file("root.ll"), root)?;
    // Unlike `opt`, the linker reads only the functions that it needs.
    let mut link = job.tools.command("llvm-link")?;
    link.args(["--only-needed", "--disable-verify"]).args([&file("root.ll"), module]);
    run(link.arg("-o").arg(file("bc")))?;

    let keep = format!("-internalize-public-api-list={}", entry.name);
    let mut opt = job.tools.command("opt")?;
    opt.args([&passes(), SHORT_POINTERS, &keep, "-S"]).args(TUNING);
    if arch.vendor() == Vendor::Nvidia {
        opt.arg(format!("-mcpu={arch}"));
    }
    run(opt.arg(file("bc")).arg("-o").arg(file("ll")))?;
    Ok(file("ll"))
}

/// Compiles optimised `ir`, and returns the file of its image.
pub fn lower(job: &Job, arch: Arch, ir: &Path, entry: &Entry) -> Result<PathBuf> {
    fs::create_dir_all(job.work(arch))?;
    let file = |extension| job.work(arch).join(&entry.name).with_extension(extension);
    let (tools, cpu) = (&job.tools, format!("-mcpu={}", arch.processor()));
    let mut llc = tools.command("llc")?;
    llc.args(["-O3", SHORT_POINTERS, &cpu]).arg(ir);
    match arch.vendor() {
        Vendor::Nvidia => {
            // The oldest PTX with grid-constant arguments, or with the architecture.
            let version = if arch == Arch::Sm90a { "-mattr=+ptx80" } else { "-mattr=+ptx77" };
            let ptx = run(llc.args([version, "-asm-verbose=false", "-o", "-"]))?;
            // Told the block size, ptxas spills a little to fit one more block. A block of up to
            // 256 threads fits whatever it uses, so only LLVM, which folds indices with it, is
            // told.
            let is_capped = entry.threads > 256 || entry.resident(arch).is_some();
            fs::write(file("ptx"), if is_capped { ptx } else { edit::drop_block_size(&ptx)? })?;
            Ok(file("ptx"))
        }
        Vendor::Amd => {
            // The greedy allocator leaves unused spill slots behind, which count as scratch memory.
            run(llc.args(["-sgpr-regalloc=basic", "-filetype=obj", "-o"]).arg(file("o")))?;
            let mut lld = tools.command("rust-lld")?;
            // Stripping drops the local symbols, whose names depend on the checkout's path.
            lld.args(["-flavor", "gnu", "-shared", "--discard-all"]).arg(file("o"));
            run(lld.arg("-o").arg(file("hsaco")))?;
            Ok(file("hsaco"))
        }
    }
}
