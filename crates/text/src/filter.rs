//! Encoding and decoding as filters over lines of text, as `spm_encode` and `spm_decode` are.

use std::io::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use voxmill_base::random::Rng;
use voxmill_base::text_file::TextReader;
use voxmill_base::{Context, Error, Result, ResultExt};

use crate::{Encoder, Tokenizer};

/// How a line lists its tokens, with a space between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenFormat {
    /// By their text.
    #[default]
    Piece,
    /// By their ids.
    Id,
}

/// How to write encoded lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EncodeOptions {
    /// How to write tokens
    pub output_format: TokenFormat,
    /// Cut at random: for BPE the chance to drop a merge, for unigram the power of a cut's probability
    pub alpha: Option<f64>,
    /// Decides the random cuts
    pub seed: u64,
}

/// How to read encoded lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DecodeOptions {
    /// How tokens are written
    pub input_format: TokenFormat,
}

impl Tokenizer {
    /// Writes a line of tokens for each line of `text`.
    pub fn encode_lines(
        &self,
        text: TextReader,
        options: &EncodeOptions,
        out: &mut dyn Write,
        context: &Context,
    ) -> Result<()> {
        let sampling = options.alpha.map(|alpha| self.sampling(alpha)).transpose()?;
        self.filter(text, out, context, |encoder, ids, index, line, out| {
            let (mut rng, start) = (Rng::new(&[options.seed, index]), out.len());
            let mut push = |token: &str| {
                out.extend_from_slice(token.as_bytes());
                out.push(b' ');
            };
            match (options.output_format, sampling) {
                (TokenFormat::Piece, _) => {
                    encoder.each_piece(line, sampling.map(|sampling| (sampling, &mut rng)), &mut push)
                }
                (TokenFormat::Id, Some(sampling)) => encoder.sample(line, sampling, &mut rng, ids)?,
                (TokenFormat::Id, None) => encoder.encode(line, ids)?,
            }
            ids.iter().for_each(|&id| push(itoa::Buffer::new().format(id)));
            out.truncate(out.len().saturating_sub(1).max(start));
            Ok(())
        })
    }

    /// Writes a line of text for each line of `tokens`.
    pub fn decode_lines(
        &self,
        tokens: TextReader,
        options: &DecodeOptions,
        out: &mut dyn Write,
        context: &Context,
    ) -> Result<()> {
        self.filter(tokens, out, context, |_, ids, _, line, out| {
            let text = if options.input_format == TokenFormat::Piece {
                self.decode_pieces(line.split(' ').filter(|piece| !piece.is_empty()))
            } else {
                for word in line.split_ascii_whitespace() {
                    ids.push(word.parse().map_err(|_| Error::malformed(format!("{word:?} is not an id")))?);
                }
                self.decode(ids)?
            };
            out.extend_from_slice(text.as_bytes());
            Ok(())
        })
    }

    /// Answers each block as it arrives, so that it also works in an interactive pipe. `convert`
    /// gets an empty list for ids, a line's index, the line, and the output.
    fn filter(
        &self,
        input: TextReader,
        out: &mut dyn Write,
        context: &Context,
        convert: impl Fn(&mut Encoder, &mut Vec<i32>, u64, &str, &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        for block in input {
            let block = block?;
            let lines = Vec::from_iter(block.lines().map(|(_, line)| line));
            let converted = self.map_batch(&lines, context, |encoder, index, line, out| {
                let (number, mut ids) = (block.first_line + index as u64, Vec::with_capacity(128));
                convert(encoder, &mut ids, number - 1, line, out).at_line(number).map(|()| out.push(b'\n'))
            })?;
            out.write_all(converted.values())?;
            out.flush()?;
        }
        Ok(())
    }
}
