//! Tars in which members of one key are a sample: WebDataset's, and WeNet's shards.

use std::io;
use std::path::Path;

use voxmill_base::text_file::{TextReader, trim};
use voxmill_base::{Context, Error, Result, ResultExt};

use super::index::Tar;
use super::members::{Member, members};
use super::write::key_of;
use crate::builder::Builder;
use crate::fields::{Role, USUAL};
use crate::file_names::audio_stem;
use crate::{Extent, ReadOptions, Row, Value, json};

/// WebDataset's key ends at the first dot of the last part of the name.
fn webdataset_key(member: &Member) -> &str {
    let name = &member.name;
    let last_part = name.rfind('/').map_or(0, |slash| slash + 1);
    name[last_part..].find('.').map_or(name, |dot| &name[..last_part + dot])
}

/// WeNet's key ends at the last dot, as in `sp0.9-a.wav`.
fn wenet_key(member: &Member) -> &str {
    member.name.rsplit_once('.').map_or(&member.name, |(key, _)| key)
}

fn is_audio(member: &Member) -> bool {
    audio_stem(&member.name).is_some()
}

/// Whether members that share the WebDataset key `key` have WeNet's keys: some audio with a dot in
/// its key has a label of that very key, and no label is left that only WebDataset's would place.
fn has_wenet_keys(key: &str, group: &[Member]) -> bool {
    let keys = |wanted: fn(&Member) -> bool| group.iter().filter(move |member| wanted(member)).map(wenet_key);
    if !keys(is_audio).any(|own| own != key) {
        return false;
    }
    let labels: foldhash::HashSet<&str> = keys(|member| member.label.is_some()).collect();
    keys(is_audio).any(|own| own != key && labels.contains(own))
        && (!labels.contains(key) || keys(is_audio).any(|own| own == key))
}

/// The samples of a tar with their keys, in the order of their first members.
fn samples(members: &mut [Member]) -> Vec<(&str, &[Member])> {
    // `tar` itself does not put a sample's members side by side.
    members.sort_by(|a, b| webdataset_key(a).cmp(webdataset_key(b)));
    let mut samples = Vec::new();
    for group in members.chunk_by_mut(|a, b| webdataset_key(a) == webdataset_key(b)) {
        let is_wenet = has_wenet_keys(webdataset_key(&group[0]), group);
        if is_wenet {
            group.sort_by(|a, b| wenet_key(a).cmp(wenet_key(b)));
        }
        let key = if is_wenet { wenet_key } else { webdataset_key };
        for mut rest in (*group).chunk_by(|a, b| key(a) == key(b)) {
            // Tars that were joined have a key more than once, and then a name comes again.
            while let [first, others @ ..] = rest {
                let len = 1 + others.iter().take_while(|other| other.name != first.name).count();
                samples.push((key(first), &rest[..len]));
                rest = &rest[len..];
            }
        }
    }
    samples.sort_by_key(|(_, sample)| sample[0].offset);
    samples
}

/// Whether the labels of the tar's first samples say which split they are in.
pub fn names_splits(tar: &Path, options: &ReadOptions, context: &Context) -> Result<bool> {
    let mut members = members(tar, context).in_file(tar)?;
    let mut rows =
        samples(&mut members).into_iter().take(16).map(|(key, sample)| labelled(key, sample, options));
    Ok(rows.any(|row| row.is_ok_and(|row| row.split.is_some())))
}

pub fn read(folder: &Path, tar: &Tar<'_>, builder: &mut Builder<'_>) -> Result<()> {
    let path = folder.join(tar.path);
    let mut members = members(&path, builder.context).in_file(&path)?;
    for (key, sample) in samples(&mut members) {
        let row = match sample.iter().filter(|member| is_audio(member)).collect::<Vec<_>>()[..] {
            [] => {
                builder.tally.count("samples left out for having no audio", key);
                continue;
            }
            [audio] => labelled(key, sample, builder.options).map(|mut row| {
                audio.place(tar.path, &mut row);
                if let Some((rate, len)) = audio.length {
                    (row.sample_rate, row.num_samples, row.extent) = (Some(rate), Some(len), Extent::Whole);
                }
                Row { split: row.split.or(tar.split.map(Into::into)), ..row }
            }),
            [a, b, ..] => Err(Error::unsupported(format!("{} and {} are one sample", a.name, b.name))
                .with_remedy("give each a transcript of its own name, or unpack the tar")),
        };
        for member in sample.iter().filter(|member| !is_audio(member) && member.label.is_none()) {
            builder.tally.count("tar members left out for being neither audio nor a label", &member.name);
        }
        builder.push(&path, 0, row.for_utterance(key))?;
    }
    Ok(())
}

/// A sample's row, but for its audio. Times and paths in its JSON are of the recording that it
/// was cut from, so they are kept under other names.
fn labelled(key: &str, sample: &[Member], options: &ReadOptions) -> Result<Row<'static>> {
    let mut row = Row { id: Some(key.to_owned().into()), ..Row::default() };
    for member in sample {
        let Some(bytes) = &member.label else { continue };
        let text =
            TextReader::new(io::Cursor::new(bytes.clone()), &member.name, options.encoding.as_deref())?
                .read_all()?;
        let extension = &member.name[key.len()..];
        if extension == ".txt" {
            row.text = Some(trim(&text).to_owned().into());
        } else if extension.ends_with(".txt") {
            row.keep(extension[1..].to_owned(), Value::Text(trim(&text).to_owned().into()));
        } else if !extension.ends_with(".json") {
            let text = trim(&text).to_owned();
            let is_integer = text.parse::<i64>().is_ok_and(|number| number.to_string() == text);
            let value = if is_integer { Value::Json(text.into()) } else { Value::Text(text.into()) };
            row.keep(extension.trim_start_matches('.').to_owned(), value);
        } else {
            let fields = json::object(trim(&text))?;
            let names: Vec<_> = fields.iter().map(|(name, _)| name).collect();
            for (role, (name, value)) in USUAL.roles(&names, options)?.into_iter().zip(fields.clone()) {
                let (value, is_ours) = (value.into_owned(), name == "id");
                match role {
                    Some(_) if value.is_null() => {}
                    Some(Role::SampleRate | Role::NumSamples | Role::Duration) => {}
                    Some(Role::Id) if is_ours && key_of(value.as_str()) == key => {
                        row.id = Some(value.into_text())
                    }
                    Some(Role::Text) if row.text.is_none() => row.text = Some(value.into_text()),
                    Some(Role::Speaker) => row.speaker = Some(value.into_text()),
                    Some(Role::Language) => row.language = Some(value.into_text()),
                    Some(Role::Split) => row.split = Some(value.into_text()),
                    _ => row.keep(name.into_owned(), value),
                }
            }
        }
    }
    Ok(row)
}
