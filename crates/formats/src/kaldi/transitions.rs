//! The transition model at the head of a `final.mdl`, and what it says about alignments.

mod parse;

use std::path::Path;

use voxmill_base::{Error, Result, ResultExt};

/// What one transition id stands for.
#[derive(Clone, Copy, Debug)]
struct Transition {
    /// Its row of triples or tuples: Kaldi's transition state.
    row: u32,
    phone: i32,
    pdf: i32,
    self_loop: bool,
    /// Whether it leaves the phone.
    is_final: bool,
}

/// Consecutive frames of one phone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhoneSegment {
    /// The phone's id.
    pub phone: i32,
    /// How many frames it lasts.
    pub frames: usize,
}

/// Maps transition ids, counted from 1, to pdfs and phones.
#[derive(Clone, Debug)]
pub struct TransitionModel {
    transitions: Vec<Transition>,
    phones: Vec<i32>,
}

impl TransitionModel {
    /// Reads the head of a model file, binary or text, and ignores the acoustic model after it.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        parse::read(super::open_input(path.as_ref())?).in_file(path)
    }

    /// The largest transition id.
    pub fn num_transition_ids(&self) -> usize {
        self.transitions.len()
    }

    /// The largest pdf id plus one.
    pub fn num_pdfs(&self) -> usize {
        self.transitions.iter().map(|transition| transition.pdf as usize + 1).max().unwrap_or(0)
    }

    /// The phones of the topology, ascending.
    pub fn phones(&self) -> &[i32] {
        &self.phones
    }

    fn check(&self, alignment: &[i32]) -> Result<()> {
        let count = self.transitions.len() as u32;
        let outside = |id: i32| (id as u32).wrapping_sub(1) >= count;
        // Without an early exit the search vectorises.
        if !alignment.iter().fold(false, |any, &id| any | outside(id)) {
            return Ok(());
        }
        let frame = alignment.iter().position(|&id| outside(id)).unwrap_or(0);
        let id = alignment[frame];
        Err(Error::malformed(format!(
            "frame {frame} has transition id {id}, but the model's run from 1 to {count}"
        ))
        .with_remedy("use the model that made the alignments"))
    }

    fn get(&self, id: i32) -> &Transition {
        &self.transitions[id as usize - 1]
    }

    /// The pdf of each frame: `ali-to-pdf`.
    pub fn to_pdfs(&self, mut alignment: Vec<i32>) -> Result<Vec<i32>> {
        self.check(&alignment)?;
        alignment.iter_mut().for_each(|id| *id = self.get(*id).pdf);
        Ok(alignment)
    }

    /// The phone of each frame, or else of each segment: `ali-to-phones`.
    pub fn to_phones(&self, mut alignment: Vec<i32>, per_frame: bool) -> Result<Vec<i32>> {
        let segments = self.segments(&alignment)?;
        alignment.clear();
        for segment in segments {
            alignment.extend(std::iter::repeat_n(segment.phone, if per_frame { segment.frames } else { 1 }));
        }
        Ok(alignment)
    }

    /// Whether self-loops follow their state's forward transition, as they do in most graphs.
    fn is_reordered(&self, alignment: &[i32]) -> bool {
        let neighbours = alignment.windows(2).map(|pair| (self.get(pair[0]), self.get(pair[1])));
        let mut telling = neighbours.filter(|(a, b)| a.row != b.row && (a.self_loop || b.self_loop));
        match (telling.next(), alignment) {
            (Some((left, _)), _) => left.self_loop,
            (None, &[first, .., last]) => self.get(last).self_loop && !self.get(first).self_loop,
            (None, _) => false,
        }
    }

    /// Cuts an alignment into phones. A phone said twice gives two segments.
    pub fn segments(&self, alignment: &[i32]) -> Result<Vec<PhoneSegment>> {
        self.check(alignment)?;
        let reordered = self.is_reordered(alignment);
        let mut segments: Vec<PhoneSegment> = Vec::new();
        let mut ended = true;
        for run in alignment.chunk_by(|&a, &b| a == b && self.get(a).self_loop) {
            let transition = self.get(run[0]);
            let trailing = ended && reordered && transition.self_loop;
            match segments.last_mut() {
                Some(last) if trailing || (!ended && last.phone == transition.phone) => {
                    last.frames += run.len();
                    ended |= transition.is_final;
                }
                _ => {
                    segments.push(PhoneSegment { phone: transition.phone, frames: run.len() });
                    ended = transition.is_final;
                }
            }
        }
        Ok(segments)
    }
}
