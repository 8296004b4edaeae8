//! The instruction mix of AMD's 16-bit main loop. No card times it, so its code is read.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use crate::disassembly::{Instruction, successors};

/// Fails unless the loop of matrix instructions in `code` keeps the matrix cores
/// fed. It takes the worst path, so it holds for every orientation of A and B.
pub fn check(code: &[Instruction<'_>]) -> Result<()> {
    let main = Loop::find(code).context("it has no loop of matrix instructions")?;
    let is_matrix = |at: usize| code[at].is_matrix();
    let matrix = main.body.iter().filter(|&&at| is_matrix(at)).count();

    let is_vector = |at: usize| code[at].name.starts_with("v_") && !is_matrix(at);
    let vector = main.counts(main.start, is_vector, |at| at == main.start).max().unwrap_or(0);
    ensure!(
        vector <= matrix,
        "its main loop has {vector} other vector instructions for {matrix} matrix ones"
    );

    let reads_lds = |name: &&str| name.starts_with("ds_read") || name.starts_with("ds_load");
    let names = main.body.iter().map(|&at| code[at].name);
    if let Some(narrow) = names.filter(reads_lds).find(|name| !name.ends_with("_b128")) {
        bail!("its main loop reads LDS with {narrow}, not 16 bytes at a time");
    }

    let waits = |at: usize| code[at].name.contains("loadcnt") || code[at].text.contains("vmcnt");
    let loads = main.body.iter().filter(|&&at| code[at].name.starts_with("global_load"));
    let hidden = loads.flat_map(|&load| main.counts(load, is_matrix, waits)).min();
    let hidden = hidden.context("its main loop waits for no global load")?;
    ensure!(
        2 * hidden >= matrix,
        "its main loop waits for a global load after {hidden} of its {matrix} matrix instructions"
    );
    Ok(())
}

struct Loop<'a> {
    code: &'a [Instruction<'a>],
    /// The place of the first matrix instruction that is on a cycle.
    start: usize,
    /// The places on every cycle through that.
    body: BTreeSet<usize>,
}

impl<'a> Loop<'a> {
    fn find(code: &'a [Instruction<'a>]) -> Option<Self> {
        let mut predecessors = vec![Vec::new(); code.len()];
        for at in 0..code.len() {
            successors(code, at).for_each(|next| predecessors[next].push(at));
        }
        (0..code.len()).filter(|&at| code[at].is_matrix()).find_map(|start| {
            let after = reach(start, |at| successors(code, at));
            let body = &after & &reach(start, |at| predecessors[at].clone());
            (!body.is_empty()).then_some(Self { code, start, body })
        })
    }

    /// For each path that goes from `first` until it `ends`, how many places between are `counted`.
    fn counts(
        &self,
        first: usize,
        counted: impl Fn(usize) -> bool,
        ends: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = usize> {
        let mut paths = BTreeSet::new();
        let mut pending = Vec::from_iter(successors(self.code, first).map(|at| (at, 0)));
        while let Some((at, count)) = pending.pop() {
            let is_new = self.body.contains(&at) && paths.insert((at, count));
            if is_new && !ends(at) && count < self.body.len() {
                let count = count + usize::from(counted(at));
                pending.extend(successors(self.code, at).map(|next| (next, count)));
            }
        }
        paths.into_iter().filter(move |path| ends(path.0)).map(|path| path.1)
    }
}

/// All that one or more steps from `start` lead to.
fn reach<I: IntoIterator<Item = usize>>(
    start: usize,
    step: impl Fn(usize) -> I,
) -> BTreeSet<usize> {
    let (mut pending, mut seen) = (vec![start], BTreeSet::new());
    while let Some(at) = pending.pop() {
        pending.extend(step(at).into_iter().filter(|&next| seen.insert(next)));
    }
    seen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disassembly::{listing, parse};

    const MFMA: &str = "v_mfma_f32_16x16x16_f16 v[0:3], v[8:9], v[10:11], v[0:3]";
    const LOAD: &str = "global_load_dwordx4 v[12:15], v16, s[0:1]";
    const WAIT: &str = "s_waitcnt vmcnt(0)";
    const ADD: &str = "v_add_u32_e32 v16, s2, v16";

    /// What is wrong with a loop of `body`, whose surroundings would pass none of the checks.
    fn complaint(body: &[&str]) -> String {
        let (around, back) = ([MFMA, LOAD, WAIT, ADD, ADD, ADD], !(body.len() as u16));
        let back = format!("s_cbranch_scc1 {back}");
        let code = listing(&[&around, body, &[&back], &around].concat());
        check(&parse(&code)).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn other_vector_instructions_are_counted_on_the_longer_side_of_a_branch() {
        let body = [WAIT, LOAD, MFMA, MFMA, "s_cbranch_vccz 2", ADD, "s_branch 2", ADD, ADD];
        assert_eq!(complaint(&body), "");
        assert!(
            complaint(&[&body[..], &[ADD]].concat()).contains("3 other vector instructions for 2")
        );
    }

    #[test]
    fn narrow_reads_of_lds_are_refused() {
        let reading = |read| complaint(&[WAIT, LOAD, read, MFMA]);
        assert_eq!(reading("ds_read_b128 v[8:11], v17"), "");
        assert!(reading("ds_load_2addr_b64 v[8:11], v17").contains("ds_load_2addr_b64"));
    }

    #[test]
    fn the_shortest_path_from_a_load_to_a_wait_counts() {
        assert_eq!(complaint(&[MFMA, WAIT, MFMA, LOAD]), "");
        assert!(complaint(&[MFMA, LOAD, "s_wait_loadcnt 0x0", MFMA]).contains("after 0 of its 2"));
        assert!(complaint(&[LOAD, "s_cbranch_vccz 1", MFMA, WAIT, MFMA]).contains("after 0 of"));
        assert!(complaint(&[LOAD, MFMA]).contains("waits for no global load"));
    }

    #[test]
    fn code_with_no_loop_is_refused() {
        assert!(check(&parse(&listing(&[LOAD, MFMA, WAIT, "s_endpgm"]))).is_err());
    }
}
