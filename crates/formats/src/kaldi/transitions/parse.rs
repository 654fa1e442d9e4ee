//! Both forms of a transition model. Lists grow as their items arrive, whatever their counts say.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use voxmill_base::{Error, Result};

use super::{Transition, TransitionModel};
use crate::kaldi::raw::BINARY;

/// Real models have well under a million.
const MAX_TRANSITIONS: usize = 1 << 24;
const MAX_TOKEN_BYTES: usize = 64;

/// `[state][transition]`: destinations.
type Entry = Vec<Vec<i32>>;

#[derive(Default)]
struct Topology {
    entries: Vec<Entry>,
    entry_of_phone: BTreeMap<i32, usize>,
}

struct Input<R> {
    source: R,
    binary: bool,
}

fn unexpected(found: &str, wanted: &str) -> Error {
    Error::malformed(format!("expected {wanted} in a Kaldi transition model, found {found:?}"))
}

impl<R: BufRead> Input<R> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn token(&mut self) -> Result<String> {
        let mut token = String::new();
        while token.len() < MAX_TOKEN_BYTES {
            match self.bytes()? {
                [byte] if !byte.is_ascii_whitespace() => token.push(byte.into()),
                _ if token.is_empty() => {}
                _ => break,
            }
        }
        Ok(token)
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        let found = self.token()?;
        if found == wanted { Ok(()) } else { Err(unexpected(&found, wanted)) }
    }

    fn int(&mut self) -> Result<i32> {
        if !self.binary {
            let token = self.token()?;
            return token.parse().map_err(|_| unexpected(&token, "an integer"));
        }
        match self.bytes()? {
            [4, a, b, c, d] => Ok(i32::from_le_bytes([a, b, c, d])),
            other => Err(unexpected(&String::from_utf8_lossy(&other), "a 32-bit integer")),
        }
    }

    fn repeat<T>(&mut self, count: i32, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if count as usize > MAX_TRANSITIONS {
            return Err(unexpected(&count.to_string(), "a count"));
        }
        (0..count).map(|_| item(self)).collect()
    }

    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.int()?;
        self.repeat(count, item)
    }

    fn binary_topology(&mut self) -> Result<Topology> {
        let bare = |input: &mut Self| input.bytes().map(i32::from_le_bytes);
        let (_phones, entry_of_phone) = (self.list(bare)?, self.list(bare)?);
        let (count, pdf_classes) = match self.int()? {
            -1 => (self.int()?, 2),
            count => (count, 1),
        };
        let state = |input: &mut Self| {
            input.repeat(pdf_classes, Self::int)?;
            input.list(|input| {
                let (destination, _probability) = (input.int()?, input.bytes::<5>()?);
                Ok(destination)
            })
        };
        let entries = self.repeat(count, |input| input.list(state))?;
        self.expect("</Topology>")?;
        let known =
            (0..).zip(entry_of_phone).filter_map(|(phone, entry)| Some((phone, entry.try_into().ok()?)));
        Ok(Topology { entries, entry_of_phone: known.collect() })
    }

    fn text_topology(&mut self) -> Result<Topology> {
        let mut topology = Topology::default();
        loop {
            let token = self.token()?;
            let count = topology.entries.len();
            match (token.as_str(), topology.entries.last_mut()) {
                ("</Topology>", _) => return Ok(topology),
                ("<TopologyEntry>", _) => topology.entries.push(Entry::new()),
                ("<ForPhones>" | "</ForPhones>" | "</State>" | "</TopologyEntry>", _) => {}
                ("<PdfClass>" | "<ForwardPdfClass>" | "<SelfLoopPdfClass>", _) => drop(self.int()?),
                ("<State>", Some(entry)) if self.int()? as usize == entry.len() => entry.push(Vec::new()),
                ("<Transition>", Some(entry)) if !entry.is_empty() => {
                    let state = entry.len() - 1;
                    entry[state].push(self.int()?);
                    self.token()?;
                }
                (phone, Some(entry)) if entry.is_empty() => {
                    let phone = phone.parse().map_err(|_| unexpected(phone, "a phone"))?;
                    topology.entry_of_phone.insert(phone, count - 1);
                }
                _ => return Err(unexpected(&token, "the next part of the topology")),
            }
        }
    }

    /// The number of log probabilities, whose values nothing here needs.
    fn skip_log_probs(&mut self) -> Result<usize> {
        self.expect("<LogProbs>")?;
        let count = match self.token()?.as_str() {
            "FV" => self.list(Self::bytes::<4>)?.len(),
            "DV" => self.list(Self::bytes::<8>)?.len(),
            "[" => std::iter::repeat_with(|| self.token())
                .take_while(|token| !token.as_ref().is_ok_and(|token| token == "]"))
                .try_fold(0, |count, token| token.map(|_| count + 1))?,
            other => return Err(unexpected(other, "a vector")),
        };
        self.expect("</LogProbs>").map(|()| count)
    }
}

pub(super) fn read(mut source: impl BufRead) -> Result<TransitionModel> {
    let binary = source.fill_buf()?.starts_with(&BINARY);
    source.consume(if binary { BINARY.len() } else { 0 });
    // The last token need not be followed by a space.
    let mut input = Input { source: io::Read::chain(source, &b" "[..]), binary };
    input.expect("<TransitionModel>").map_err(|error| error.with_remedy("give a model such as final.mdl"))?;
    input.expect("<Topology>")?;
    let topology = if binary { input.binary_topology()? } else { input.text_topology()? };
    let (closing, tuples) = match input.token()?.as_str() {
        "<Triples>" => ("</Triples>", false),
        "<Tuples>" => ("</Tuples>", true),
        other => return Err(unexpected(other, "<Triples> or <Tuples>")),
    };
    let rows = input.list(|input| {
        let (phone, state, pdf) = (input.int()?, input.int()?, input.int()?);
        Ok([phone, state, pdf, if tuples { input.int()? } else { pdf }])
    })?;
    input.expect(closing)?;
    let log_probs = input.skip_log_probs()?;
    input.expect("</TransitionModel>")?;

    let mismatch = || Error::malformed("the model's transitions do not match its log probabilities");
    let mut transitions = Vec::new();
    for (row, [phone, state, forward_pdf, self_loop_pdf]) in (0..).zip(rows) {
        let entry = topology.entry_of_phone.get(&phone).and_then(|&entry| topology.entries.get(entry));
        let found = entry.and_then(|entry| Some((entry.len(), entry.get(usize::try_from(state).ok()?)?)));
        let Some((states, destinations)) = found.filter(|_| forward_pdf >= 0 && self_loop_pdf >= 0) else {
            let message =
                format!("phone {phone}, state {state}, pdf {forward_pdf} does not fit the topology");
            return Err(Error::malformed(message));
        };
        if transitions.len() + destinations.len() >= log_probs {
            return Err(mismatch());
        }
        transitions.extend(destinations.iter().map(|&destination| {
            let self_loop = destination == state;
            let pdf = if self_loop { self_loop_pdf } else { forward_pdf };
            Transition { row, phone, pdf, self_loop, is_final: destination as usize == states - 1 }
        }));
    }
    if transitions.len() + 1 != log_probs {
        return Err(mismatch());
    }
    Ok(TransitionModel { transitions, phones: topology.entry_of_phone.into_keys().collect() })
}
