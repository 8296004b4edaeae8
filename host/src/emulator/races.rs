//! Finds accesses that no barrier orders.
//!
//! Blocks run one after another, and a block's threads run from barrier to barrier in phases. Each
//! thread has a new, larger turn number in each phase. So two accesses are ordered only if they
//! have one turn, or the first is from an earlier phase of the running block.

/// Numbers one thread in one phase of one block. 0 is nobody.
pub type Turn = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    Atomic,
}

/// The running thread's turn, and the first turns of its phase and its block.
#[derive(Clone, Copy)]
pub struct Clock {
    pub turn: Turn,
    pub phase: Turn,
    pub block: Turn,
}

impl Clock {
    fn races_with(&self, turn: Turn) -> bool {
        turn != 0 && turn != self.turn && !(self.block..self.phase).contains(&turn)
    }
}

/// Who has touched one byte.
#[derive(Clone, Copy, Default)]
pub struct History {
    writer: Turn,
    /// Two of each are enough, for any later thread differs from one of them.
    readers: [Turn; 2],
    adders: [Turn; 2],
}

impl History {
    pub fn is_written(&self) -> bool {
        self.writer != 0
    }

    /// Records an access, or returns the earlier one that it races with.
    pub fn touch(&mut self, kind: Kind, clock: &Clock) -> Result<(), (Kind, Turn)> {
        let check = |earlier: Kind, turns: &[Turn]| {
            let commute = earlier == kind && kind != Kind::Write;
            match turns.iter().find(|&&turn| !commute && clock.races_with(turn)) {
                Some(&turn) => Err((earlier, turn)),
                None => Ok(()),
            }
        };
        check(Kind::Write, &[self.writer])?;
        check(Kind::Read, &self.readers)?;
        check(Kind::Atomic, &self.adders)?;
        let note =
            |turns: &mut [Turn; 2]| turns[usize::from(clock.races_with(turns[0]))] = clock.turn;
        match kind {
            Kind::Write => self.writer = clock.turn,
            Kind::Read => note(&mut self.readers),
            Kind::Atomic => note(&mut self.adders),
        }
        Ok(())
    }
}
