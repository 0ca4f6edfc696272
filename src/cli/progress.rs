//! A progress bar for long work. It shows only on a terminal.

use indicatif::{ProgressBar, ProgressStyle};

/// Clears the bar when the work ends, so that what is printed next stands alone.
pub fn with_bar<T>(work: impl FnOnce(ProgressBar) -> T) -> T {
    let bar = bar("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
    let done = work(bar.clone());
    bar.finish_and_clear();
    done
}

/// The same for work that waits, with a bar of any layout.
pub async fn with_counter<T>(layout: &str, work: impl AsyncFnOnce(&ProgressBar) -> T) -> T {
    let bar = bar(layout);
    let done = work(&bar).await;
    bar.finish_and_clear();
    done
}

fn bar(layout: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(layout).expect("the template is valid");
    ProgressBar::no_length().with_style(style)
}
