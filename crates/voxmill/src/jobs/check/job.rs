//! A check as a job: its tasks are rows, and each process takes an equal run of them.

use voxmill_base::atomic::{self, AtomicFile};
use voxmill_base::{Context, Error, Result, ResultExt, option_name, output};
use voxmill_corpus::{AnySource, Manifest, Probe, paths};
use voxmill_store::{files, is_remote};

use super::{CheckSettings, Checker, Findings, Part};
use crate::jobs::parts::{Divisible, Done, Portion, Step};
use crate::jobs::report::Report;
use crate::jobs::stats::CorpusStats;

/// The plan for checking one source, and for writing its clean subset and its report.
pub struct CheckJob {
    checker: Checker,
    settings: CheckSettings,
    /// The rows that could not be read.
    unread: Vec<voxmill_corpus::RowFault>,
    /// Whether one process does it all. It then keeps the headers that it reads, and has no parts.
    is_whole: bool,
}

impl CheckJob {
    /// Reads the source, the tokenizer and the lexicon. No audio is opened.
    pub fn plan(source: impl Into<AnySource>, settings: &CheckSettings, context: &Context) -> Result<Self> {
        let options = &settings.options;
        if options.parts_dir.as_deref().is_some_and(is_remote) {
            return Err(Error::usage(format!("{} must be a folder on disk", option_name("parts_dir"))));
        }
        let (manifest, unread) = Manifest::read_with_faults(source, &settings.read, context)?;
        let checker = Checker::new(&manifest, settings, context)?;
        options.clean.iter().chain(&options.html).try_for_each(|output| checker.refuse_input(output))?;
        if let (Some(clean), Some(html)) = (&options.clean, &options.html)
            && paths::real(clean)? == paths::real(html)?
        {
            return Err(Error::usage(format!(
                "{} and {} name the same file",
                option_name("clean"),
                option_name("html")
            )));
        }
        Ok(Self { checker, settings: settings.clone(), unread, is_whole: false })
    }

    /// The parts in `--parts-dir` if that is given, or else the `results` that the parts returned.
    fn parts(&self, results: &[String]) -> Result<Vec<Part>> {
        let parse = |json: &[u8]| {
            serde_json::from_slice(json)
                .map_err(|error| Error::malformed(error).with_remedy("run that part again"))
        };
        let Some(folder) = &self.settings.options.parts_dir else {
            return results.iter().map(|json| parse(json.as_bytes())).collect();
        };
        let names = files::list(folder)?.into_iter();
        let own = names.filter(|name| name.starts_with("check-") && name.ends_with(".json"));
        own.map(|name| folder.join(name)).map(|path| parse(&files::read(&path)?).in_file(&path)).collect()
    }

    /// The findings of the parts, and the valid rows. Those get their lengths only if they are to be written.
    fn join(&mut self, results: &[String], context: &Context) -> Result<(Findings, Manifest)> {
        let (unread, options) = (std::mem::take(&mut self.unread), &self.settings.options);
        if self.is_whole || self.checker.manifest.is_empty() {
            return self.checker.all(unread, context);
        }
        let findings = self.checker.finish(unread, self.parts(results)?, context)?;
        let valid = self.checker.manifest.select(findings.valid_rows());
        if options.clean.is_none() && options.html.is_none() {
            return Ok((findings, valid));
        }
        // A packed row's header could only be read with all its audio, and says what the row does.
        let which = if valid.is_packed() { Probe::Missing } else { Probe::All };
        Ok((findings, valid.probe_strictly(which, context)?))
    }

    /// Writes the report and the clean subset. If either is refused, neither is written.
    fn write(&self, findings: &Findings, valid: &Manifest, context: &Context) -> Result<()> {
        let CheckSettings { options, write, .. } = &self.settings;
        let mut pages = Vec::new();
        if let Some(path) = &options.html {
            let stats = CorpusStats::of(valid, &self.checker.labels, usize::MAX, Probe::Missing, context)?;
            let checked = Some((findings, &self.checker.manifest));
            let report = Report { manifest: valid, stats: &stats, checked, with_clips: true };
            let mut page = AtomicFile::with_contents(path, report.page(context)?)?;
            output::is_published(&mut page, write.overwrite)?;
            pages.push(page);
        }
        match &options.clean {
            Some(dest) if valid.is_empty() => {
                context.note(format!("no utterance is valid, so {} was not written", dest.display()));
            }
            Some(dest) => {
                valid.write(dest, write, context)?;
                let (kept, all) = (valid.len(), findings.utterances);
                context.note(format!("wrote {kept} of {all} utterances to {}", dest.display()));
            }
            None => {}
        }
        output::publish(pages, write.overwrite, context)
    }
}

impl Divisible for CheckJob {
    type Report = Findings;

    fn tasks(&self) -> usize {
        self.checker.manifest.len()
    }

    fn begin(&mut self, step: Step, _: &Context) -> Result<()> {
        self.is_whole = step == Step::Whole;
        Ok(())
    }

    fn run(&mut self, portion: Portion, context: &Context) -> Result<Done> {
        let rows = portion.range(self.tasks());
        let mut done = Done { done: rows.len(), result: None };
        if !self.is_whole {
            let json =
                serde_json::to_string(&self.checker.part(rows, context)?).map_err(Error::unsupported)?;
            match &self.settings.options.parts_dir {
                Some(folder) => atomic::write(folder.join(format!("check-{portion}.json")), json)?,
                None => done.result = Some(json),
            }
        }
        Ok(done)
    }

    fn finish(&mut self, results: &[String], context: &Context) -> Result<Findings> {
        let (findings, valid) = self.join(results, context)?;
        // Hours of decoding are not lost to an output that cannot be written.
        self.write(&findings, &valid, context).inspect_err(|_| context.note(findings.to_string()))?;
        Ok(findings)
    }
}
