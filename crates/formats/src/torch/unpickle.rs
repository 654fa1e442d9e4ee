//! Reads `data.pkl`: a pickle machine that knows tensors and `OrderedDict`, and no other global.

use std::collections::HashMap;

use voxmill_base::{Error, Result};

use super::tensor::size_of_shape;
use super::{Dtype, Tensor, Value};

/// Also ends a container that holds itself.
const MAX_DEPTH: usize = 64;
/// Shared objects and zero strides let a file stand for more than it holds: this many times more,
/// beyond [`FREE_BYTES`].
const MAX_EXPANSION: usize = 64;
const FREE_BYTES: usize = 16 << 20;

/// An index into [`Machine::nodes`]. Objects refer to each other by it, as the memo shares them.
type Id = usize;

#[derive(Debug)]
enum Node {
    Scalar(Value),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    OrderedDictClass,
    RebuildTensor,
    StorageClass(Dtype),
    /// With the tuple that describes it.
    Storage(Id),
    /// With the tuple of its arguments.
    Tensor(Id),
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    nodes: Vec<Node>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u32, Id>,
}

fn damaged() -> Error {
    Error::malformed("the pickle is damaged")
}

fn global(module: &str, name: &str) -> Result<Node> {
    match (module, name, Dtype::ALL.into_iter().find(|dtype| dtype.storage == name)) {
        ("collections", "OrderedDict", _) => Ok(Node::OrderedDictClass),
        ("torch._utils", "_rebuild_tensor_v2", _) => Ok(Node::RebuildTensor),
        ("torch", _, Some(dtype)) => Ok(Node::StorageClass(dtype)),
        _ => Err(Error::unsupported(format!(
            "it names the global {:?}, which is refused",
            format!("{module}.{name}")
        ))),
    }
}

impl<'a> Machine<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(damaged)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| damaged())
    }

    /// An unsigned integer of one or four bytes.
    fn index(&mut self, short: bool) -> Result<u32> {
        Ok(if short { self.take(1)?[0].into() } else { u32::from_le_bytes(self.array()?) })
    }

    fn text(&mut self, len: usize) -> Result<&'a str> {
        str::from_utf8(self.take(len)?).map_err(|_| damaged())
    }

    fn line(&mut self) -> Result<&'a str> {
        let len = memchr::memchr(b'\n', self.rest).ok_or_else(damaged)?;
        Ok(&self.text(len + 1)?[..len])
    }

    fn long(&mut self) -> Result<i64> {
        let len = self.index(true)? as usize;
        let bytes = self.take(len)?;
        let mut all = [if bytes.last().is_some_and(|top| *top >= 0x80) { 0xff } else { 0 }; 8];
        all.get_mut(..len).ok_or_else(|| Error::limit("an integer is over 64 bits"))?.copy_from_slice(bytes);
        Ok(i64::from_le_bytes(all))
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Id>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(damaged)?))
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop(count.ok_or_else(damaged)?)
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(damaged)
    }

    /// Runs an opcode that rearranges objects, and makes none.
    fn arrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            b'(' => self.marks.push(self.stack.len()),
            b'q' | b'r' | 0x94 => {
                let index = if opcode == 0x94 { self.memo.len() as u32 } else { self.index(opcode == b'q')? };
                self.memo.insert(index, self.top()?);
            }
            b'h' | b'j' => {
                let index = self.index(opcode == b'h')?;
                self.stack.push(*self.memo.get(&index).ok_or_else(damaged)?);
            }
            b'a' | b's' | b'e' | b'u' => {
                let items = match opcode {
                    b'a' => self.pop(1)?,
                    b's' => self.pop(2)?,
                    _ => self.pop_marked()?,
                };
                let top = self.top()?;
                match (&mut self.nodes[top], opcode) {
                    (Node::List(all), b'a' | b'e') => all.extend(items),
                    (Node::Dict(all), b's' | b'u') if items.len() % 2 == 0 => all.extend(items),
                    _ => return Err(damaged()),
                }
            }
            // Sets the `_metadata` of a state dict, which is not one of its items.
            b'b' => drop(self.pop(1)?),
            _ => {
                return Err(Error::unsupported(format!("it has the opcode {opcode:#04x}, which is refused")));
            }
        }
        Ok(())
    }

    /// Runs one opcode, and returns the object that it makes.
    fn step(&mut self, opcode: u8) -> Result<Option<Node>> {
        Ok(Some(match opcode {
            b'N' => Node::Scalar(Value::None),
            0x88 | 0x89 => Node::Scalar(Value::Bool(opcode == 0x88)),
            b'K' => Node::Scalar(Value::Int(self.index(true)?.into())),
            b'M' => Node::Scalar(Value::Int(u16::from_le_bytes(self.array()?).into())),
            b'J' => Node::Scalar(Value::Int(i32::from_le_bytes(self.array()?).into())),
            0x8a => Node::Scalar(Value::Int(self.long()?)),
            b'G' => Node::Scalar(Value::Float(f64::from_be_bytes(self.array()?))),
            b'X' | 0x8c => {
                let len = self.index(opcode == 0x8c)?;
                Node::Scalar(Value::Str(self.text(len as usize)?.into()))
            }
            b')' => Node::Tuple(Vec::new()),
            0x85..=0x87 => Node::Tuple(self.pop(usize::from(opcode - 0x84))?),
            b't' => Node::Tuple(self.pop_marked()?),
            b']' => Node::List(Vec::new()),
            b'}' => Node::Dict(Vec::new()),
            b'c' => global(self.line()?, self.line()?)?,
            0x93 => match self.pop(2)?.iter().map(|&id| &self.nodes[id]).collect::<Vec<_>>()[..] {
                [Node::Scalar(Value::Str(module)), Node::Scalar(Value::Str(name))] => global(module, name)?,
                _ => return Err(damaged()),
            },
            b'Q' => Node::Storage(self.pop(1)?[0]),
            b'R' => {
                let call = self.pop(2)?;
                match (&self.nodes[call[0]], &self.nodes[call[1]]) {
                    (Node::OrderedDictClass, Node::Tuple(arguments)) if arguments.is_empty() => {
                        Node::Dict(Vec::new())
                    }
                    (Node::RebuildTensor, _) => Node::Tensor(call[1]),
                    _ => return Err(damaged()),
                }
            }
            _ => return self.arrange(opcode).map(|()| None),
        }))
    }

    /// Runs to the end, and returns the result.
    fn run(&mut self) -> Result<Id> {
        let size = self.rest.len();
        loop {
            let at = size - self.rest.len();
            let made = match self.take(1) {
                Ok([b'.']) => return self.top(),
                opcode => opcode.and_then(|opcode| self.step(opcode[0])),
            };
            let place = |error: Error| {
                Error::new(error.kind(), format!("data.pkl, byte {at}: {}", error.message()))
                    .with_remedy("save only tensors, numbers, strings, and lists and dicts of those")
            };
            if let Some(node) = made.map_err(place)? {
                self.stack.push(self.nodes.len());
                self.nodes.push(node);
            }
        }
    }
}

/// Gives the bytes of the storage with a key.
type Fetch<'a> = &'a mut dyn FnMut(&str) -> Result<Vec<u8>>;

struct Builder<'a, 'b> {
    nodes: &'a [Node],
    fetch: Fetch<'b>,
    storages: HashMap<&'a str, Vec<u8>>,
    budget: usize,
}

impl<'a> Builder<'a, '_> {
    fn spend(&mut self, bytes: Option<usize>) -> Result<()> {
        let left = bytes.and_then(|bytes| self.budget.checked_sub(bytes));
        self.budget =
            left.ok_or_else(|| Error::limit(format!("it unfolds to over {MAX_EXPANSION} times its size")))?;
        Ok(())
    }

    fn tuple(&self, id: Id) -> Result<&'a [Id]> {
        if let Node::Tuple(items) = &self.nodes[id] { Ok(items) } else { Err(damaged()) }
    }

    fn size(&self, id: Id) -> Result<usize> {
        let Node::Scalar(Value::Int(size)) = self.nodes[id] else { return Err(damaged()) };
        size.try_into().map_err(|_| damaged())
    }

    fn sizes(&self, id: Id) -> Result<Vec<usize>> {
        let sizes = self.tuple(id).ok().filter(|sizes| sizes.len() <= MAX_DEPTH).ok_or_else(damaged)?;
        sizes.iter().map(|&size| self.size(size)).collect()
    }

    fn tensor(&mut self, arguments: Id) -> Result<Tensor> {
        let nodes = self.nodes;
        let &[storage, offset, shape, strides, ..] = self.tuple(arguments)? else { return Err(damaged()) };
        let Node::Storage(description) = nodes[storage] else { return Err(damaged()) };
        let &[_, class, key, ..] = self.tuple(description)? else { return Err(damaged()) };
        let (&Node::StorageClass(dtype), Node::Scalar(Value::Str(key))) = (&nodes[class], &nodes[key]) else {
            return Err(damaged());
        };
        let shape = self.sizes(shape)?;
        self.spend(size_of_shape(dtype, &shape))?;
        if !self.storages.contains_key(key.as_str()) {
            let bytes = (self.fetch)(key)?;
            self.spend(Some(bytes.len()))?;
            self.storages.insert(key, bytes);
        }
        Tensor::from_view(
            dtype,
            &self.storages[key.as_str()],
            self.size(offset)?,
            shape,
            &self.sizes(strides)?,
        )
    }

    fn value(&mut self, id: Id, depth: usize) -> Result<Value> {
        if depth > MAX_DEPTH {
            return Err(Error::limit(format!("containers are nested over {MAX_DEPTH} deep")));
        }
        let node = &self.nodes[id];
        self.spend(Some(
            size_of::<Value>() + if let Node::Scalar(Value::Str(text)) = node { text.len() } else { 0 },
        ))?;
        let mut inner = |&id: &Id| self.value(id, depth + 1);
        Ok(match node {
            Node::Scalar(value) => value.clone(),
            Node::Tuple(items) => Value::Tuple(items.iter().map(inner).collect::<Result<_>>()?),
            Node::List(items) => Value::List(items.iter().map(inner).collect::<Result<_>>()?),
            Node::Dict(items) => {
                let pairs = items.as_chunks().0.iter().map(|[key, item]| Ok((inner(key)?, inner(item)?)));
                Value::Dict(pairs.collect::<Result<_>>()?)
            }
            Node::Tensor(arguments) => Value::Tensor(self.tensor(*arguments)?),
            _ => return Err(Error::unsupported("it holds a class or a bare storage")),
        })
    }
}

pub(super) fn read(pickle: &[u8], file_bytes: usize, fetch: Fetch<'_>) -> Result<Value> {
    let mut machine = Machine { rest: pickle, ..Machine::default() };
    let root = machine.run()?;
    let budget = file_bytes.saturating_mul(MAX_EXPANSION).saturating_add(FREE_BYTES);
    Builder { nodes: &machine.nodes, fetch, storages: HashMap::new(), budget }.value(root, 0)
}
