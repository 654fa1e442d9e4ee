//! Draws a job's progress on a terminal, and prints its notes.

use std::sync::LazyLock;

use indicatif::{ProgressBar, ProgressStyle};
use voxmill::Context;

use crate::output;

/// Shared, so that whoever prints a result can take the bar down first.
pub static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::no_length);

pub fn show<T: Send>(context: &Context, job: impl FnOnce(&Context) -> T + Send) -> T {
    let bar = &*BAR;
    let print_notes = || {
        for note in context.take_notes() {
            bar.suspend(|| output::diagnostic(format_args!("note: {note}")));
        }
    };
    let result = context.watch(job, || {
        print_notes();
        let Some(progress) = context.progress() else { return };
        let template = match progress.total {
            Some(_) => "{msg} {wide_bar} {human_pos}/{human_len} {eta}",
            None => "{msg} {human_pos}",
        };
        bar.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        bar.update(|state| {
            state.set_len(progress.total.unwrap_or(0));
            state.set_pos(progress.done);
        });
        bar.set_message(progress.stage);
    });
    bar.finish_and_clear();
    print_notes();
    result
}
