//! A k2 graph, and its files.

use std::io::Write;
use std::path::Path;

use voxmill_base::atomic::AtomicFile;
use voxmill_base::{Error, Result, ResultExt};
use voxmill_formats::torch::{self, Tensor, Value};

/// The label of exactly those arcs that enter the final state.
pub(crate) const FINAL_LABEL: i32 = -1;

const OPENFST_MAGIC: i32 = 0x7eb2_fdd6;
const OPENFST_VERSION: i32 = 2;
/// Expanded, mutable, and sorted by output label.
const OPENFST_PROPERTIES: i64 = 0x4000_0003;

/// A transducer as k2 stores it: arcs ordered by source, state 0 first and the highest state final.
#[derive(Clone, Debug, PartialEq)]
pub struct Fsa {
    /// Source, destination, label, and the bits of the `f32` score.
    pub(crate) arcs: Vec<[i32; 4]>,
    pub(crate) aux_labels: Vec<i32>,
    /// Whatever else the file held. A tensor has an item per arc.
    pub(crate) attributes: Vec<(String, Value)>,
}

fn int_tensor(shape: Vec<usize>, values: &[i32]) -> Value {
    Value::Tensor(Tensor::new(shape, values).expect("the shape is that of the values"))
}

impl Fsa {
    /// Reads an `L.pt`.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_value(torch::load(&path)?).in_file(path)
    }

    /// Checks and wraps the dict of k2's `as_dict`.
    pub fn from_value(value: Value) -> Result<Self> {
        let (mut arcs, mut aux_labels, mut attributes) = (None, None, Vec::new());
        for pair in if let Value::Dict(pairs) = value { pairs } else { Vec::new() } {
            match pair {
                (Value::Str(name), Value::Tensor(tensor))
                    if name == "arcs" && matches!(tensor.shape(), [_, 4]) =>
                {
                    arcs = tensor.to_vec::<i32>().map(|values| values.as_chunks().0.to_vec());
                }
                (Value::Str(name), Value::Tensor(tensor)) if name == "aux_labels" => {
                    aux_labels = tensor.to_vec()
                }
                (Value::Str(name), _) if name == "labels_version" => {}
                (Value::Str(name), value) => attributes.push((name, value)),
                _ => return Err(Error::malformed("a k2 graph has only strings as keys")),
            }
        }
        let (Some(arcs), Some(aux_labels)) = (arcs, aux_labels) else {
            return Err(Error::malformed(
                "not a k2 graph: a dict with int32 arcs (A, 4) and aux_labels (A,)",
            ));
        };
        let fsa = Self { arcs, aux_labels, attributes };
        fsa.check().map(|()| fsa)
    }

    fn check(&self) -> Result<()> {
        let count = self.arcs.len();
        let is_uneven =
            |value: &Value| matches!(value, Value::Tensor(tensor) if tensor.shape().first() != Some(&count));
        if self.aux_labels.len() != count || self.attributes.iter().any(|(_, value)| is_uneven(value)) {
            return Err(Error::malformed(format!(
                "every tensor of the graph must have one item for each of {count} arcs"
            )));
        }
        let (last, mut previous) = (self.final_state(), 0);
        for (index, &[source, destination, label, _]) in self.arcs.iter().enumerate() {
            if source < previous
                || source >= last
                || destination < 0
                || (label == FINAL_LABEL) != (destination == last)
            {
                return Err(Error::malformed(format!(
                    "arc {index}, from {source} to {destination} with label {label}, is misplaced"
                ))
                .with_remedy("order arcs by source, and label exactly those into the last state -1"));
            }
            previous = source;
        }
        Ok(())
    }

    fn final_state(&self) -> i32 {
        let ends = self.arcs.iter().map(|arc| arc[1]).max();
        // A graph need not reach its final state.
        match self.arcs.iter().find(|arc| arc[2] == FINAL_LABEL) {
            Some(_) => ends.unwrap_or(0),
            None => ends.max(self.arcs.last().map(|arc| arc[0])).unwrap_or(0).saturating_add(1),
        }
    }

    /// `[arc]`: source, destination, label, and the bits of the `f32` score.
    pub fn arcs(&self) -> &[[i32; 4]] {
        &self.arcs
    }

    /// `[arc]`: in an L graph, the words.
    pub fn aux_labels(&self) -> &[i32] {
        &self.aux_labels
    }

    /// The dict that `k2.Fsa.from_dict` takes.
    pub fn to_value(&self) -> Value {
        let count = self.arcs.len();
        let own = [
            ("arcs".to_owned(), int_tensor(vec![count, 4], self.arcs.as_flattened())),
            ("aux_labels".to_owned(), int_tensor(vec![count], &self.aux_labels)),
        ];
        let pairs = own.into_iter().chain(self.attributes.iter().cloned());
        Value::Dict(pairs.map(|(name, value)| (Value::Str(name), value)).collect())
    }

    /// Writes a `torch.save` file.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let count = self.arcs.len();
        let own =
            [("arcs", &[count, 4][..], self.arcs.as_flattened()), ("aux_labels", &[count], &self.aux_labels)];
        torch::save_dict(path, &own, &self.attributes)
    }

    /// Swaps labels and auxiliary labels.
    #[must_use]
    pub fn invert(mut self) -> Self {
        for (arc, aux_label) in self.arcs.iter_mut().zip(&mut self.aux_labels) {
            // As in k2, the arcs into the final state keep their label whatever they output.
            let swapped = if arc[2] == FINAL_LABEL { FINAL_LABEL } else { *aux_label };
            (arc[2], *aux_label) = (swapped, arc[2]);
        }
        self
    }

    /// Sorts each state's arcs stably by label (-1 last), then destination.
    #[must_use]
    pub fn arc_sort(mut self) -> Self {
        let mut order: Vec<u32> = (0..self.arcs.len() as u32).collect();
        let mut start = 0;
        for state in self.arcs.chunk_by_mut(|a, b| a[0] == b[0]) {
            let range = start..start + state.len();
            start = range.end;
            if state.len() > 1 {
                let arcs = state.iter().zip(&self.aux_labels[range.clone()]).zip(range.clone());
                let mut sorted: Vec<_> =
                    arcs.map(|((&arc, &aux_label), index)| (arc, aux_label, index as u32)).collect();
                sorted.sort_by_key(|(arc, ..)| (arc[2] as u32, arc[1]));
                for ((arc, index), moved) in state.iter_mut().zip(range).zip(sorted) {
                    (*arc, self.aux_labels[index], order[index]) = moved;
                }
            }
        }
        for (_, value) in &mut self.attributes {
            if let Value::Tensor(tensor) = value {
                *tensor = tensor.select(&order);
            }
        }
        self
    }

    /// Writes an OpenFst vector FST of standard arcs, sorted by output label as Kaldi's `L.fst` is.
    /// A cost is minus the score, and an arc labelled -1 makes its source final.
    pub fn save_openfst(&self, path: impl AsRef<Path>) -> Result<()> {
        let (mut file, states) = (AtomicFile::create(path)?, self.final_state());
        file.write_all(&OPENFST_MAGIC.to_le_bytes())?;
        for name in ["vector", "standard"] {
            file.write_all(&[&(name.len() as i32).to_le_bytes(), name.as_bytes()].concat())?;
        }
        let (flags, start, unused_arc_count) = (0, 0, 0);
        file.write_all([OPENFST_VERSION, flags].map(i32::to_le_bytes).as_flattened())?;
        file.write_all(
            [OPENFST_PROPERTIES, start, states.into(), unused_arc_count].map(i64::to_le_bytes).as_flattened(),
        )?;
        let mut rest = self.arcs.iter().zip(&self.aux_labels).peekable();
        let mut arcs = Vec::new();
        for state in 0..states {
            let mut final_cost = f32::INFINITY;
            arcs.clear();
            while let Some((&[_, destination, label, score], &output)) =
                rest.next_if(|(arc, _)| arc[0] == state)
            {
                let cost = 0.0 - f32::from_bits(score as u32);
                match label {
                    FINAL_LABEL => final_cost = final_cost.min(cost),
                    _ => arcs.push([label, output, cost.to_bits() as i32, destination]),
                }
            }
            arcs.sort_by_key(|arc| arc[1]);
            file.write_all(&final_cost.to_le_bytes())?;
            file.write_all(&(arcs.len() as i64).to_le_bytes())?;
            file.write_all(bytemuck::cast_slice(&arcs))?;
        }
        file.commit_unsynced()
    }

    /// The inverted, sorted L graph of a lang directory: its `Linv.pt`, unless `L.pt` is newer.
    /// A new one is saved where the directory allows.
    pub fn load_inverse(lang: impl AsRef<Path>) -> Result<Self> {
        let (graph, cache) = (lang.as_ref().join("L.pt"), lang.as_ref().join("Linv.pt"));
        let time = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        if time(&cache).is_some() && time(&cache) >= time(&graph) {
            return Self::load(cache);
        }
        let inverse = Self::load(graph)?.invert().arc_sort();
        // It is only a cache, and lang directories are often read-only.
        let _ = inverse.save(cache);
        Ok(inverse)
    }
}
