//! An object a line: voxmill's own manifest, NeMo's and PaddleSpeech's.

pub mod object;
pub mod write;

use std::path::Path;

use voxmill_base::text_file::trim;
use voxmill_base::{Error, Result, option};

use crate::builder::Builder;
use crate::fields::{FEWEST_SAMPLES, PADDLE, Role, RowMaker, VOXMILL};
use crate::json::{self, Fields};
use crate::{Row, Value};

/// `adjust` sees each row first.
pub fn read(
    path: &Path,
    maker: RowMaker<'_>,
    builder: &mut Builder<'_>,
    adjust: impl Fn(&mut Row<'_>) + Sync,
) -> Result<()> {
    let blocks = super::blocks(path, maker.options)?;
    builder.extend(blocks, |block, builder| {
        let mut records = Records::new(maker);
        // Files joined by `cat` keep their byte order marks.
        let lines =
            block.lines().map(|(number, line)| (number, trim(line.strip_prefix('\u{feff}').unwrap_or(line))));
        for (number, line) in lines.filter(|(_, line)| !line.is_empty()) {
            let mut row = records.row(line, None);
            row.iter_mut().for_each(&adjust);
            builder.push(path, number, row)?;
        }
        Ok(())
    })
}

/// Makes rows of JSON objects. Their keys are looked up again only when they change.
pub struct Records<'a, 'text> {
    maker: RowMaker<'a>,
    names: Vec<String>,
    roles: Vec<Option<Role>>,
    fields: Fields<'text>,
}

impl<'a, 'text> Records<'a, 'text> {
    pub fn new(maker: RowMaker<'a>) -> Self {
        Self { maker, names: Vec::new(), roles: Vec::new(), fields: Vec::new() }
    }

    /// `id` is the object's key, where the file is one object of objects.
    pub fn row(&mut self, object: &'text str, id: Option<json::Text<'text>>) -> Result<Row<'text>> {
        self.fields.clear();
        let keyed = id.map(|id| self.fields.push(("id".into(), Value::Text(id.0)))).is_some();
        json::read_object(object, &mut self.fields)?;
        if std::ptr::eq(self.maker.dialect, &PADDLE) {
            self.unwrap_streams()?;
        }
        if !self.fields.iter().map(|(name, _)| name).eq(&self.names) {
            self.learn(usize::from(keyed))?;
        }
        let fields = self.roles.iter().zip(self.fields.drain(..));
        let row = self.maker.row(fields.map(|(role, (name, value))| (*role, name, value)))?;
        if row.duration.is_some() && row.num_samples.is_none() && row.sample_rate.is_none() {
            self.require_start_in_samples(&row)?;
        }
        Ok(row)
    }

    /// Beside a duration, with no rate or count of samples, `start` could be meant as seconds. Where it
    /// could not open the audio, voxmill has written such rows itself, always with an id; so with
    /// one, only a small start is doubted.
    fn require_start_in_samples(&self, row: &Row<'_>) -> Result<()> {
        let is_doubtful = |start| start > 0 && (start < FEWEST_SAMPLES || row.id.is_none());
        if !row.start.is_some_and(is_doubtful)
            || !self.roles.contains(&Some(Role::Start))
            || self.maker.options.columns.contains_key("start")
            || std::ptr::eq(self.maker.dialect, &VOXMILL)
        {
            return Ok(());
        }
        let [seconds, samples] = ["offset", "start"].map(|field| option("columns").entry(field, "start"));
        Err(Error::malformed("start could be in samples or in seconds")
            .with_remedy(format!("for seconds pass {seconds}; for samples, {samples}")))
    }

    /// Later PaddleSpeech puts the audio's fields in `input[0]` and the text's in `output[0]`.
    fn unwrap_streams(&mut self) -> Result<()> {
        for (stream, shape) in [("input", "feat_shape"), ("output", "token_shape")] {
            let Some(at) = self.fields.iter().position(|(name, _)| name == stream) else { continue };
            let list = self.fields.remove(at).1;
            let only = list.as_str().strip_prefix('[').and_then(|list| list.strip_suffix(']'));
            let fields = only.and_then(|object| json::object(object).ok());
            let fields =
                fields.ok_or_else(|| Error::unsupported(format!("{stream} is not a list of one object")))?;
            for (name, value) in fields.into_iter().filter(|(name, _)| name != "name") {
                let name = if name == "shape" { shape.into() } else { name.into_owned().into() };
                self.fields.push((name, value.into_owned()));
            }
        }
        Ok(())
    }

    fn learn(&mut self, first_own: usize) -> Result<()> {
        let names: Vec<String> = self.fields.iter().map(|(name, _)| name.to_string()).collect();
        if let Some(name) = super::repeated(&names[first_own..]) {
            return Err(Error::malformed(format!("the key {name:?} appears twice")).with_remedy("keep one"));
        }
        self.roles = self.maker.dialect.roles_to_read(&names, self.maker.options)?;
        self.names = names;
        Ok(())
    }
}
