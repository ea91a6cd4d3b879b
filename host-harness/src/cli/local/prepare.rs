//! Pulling a sandbox's image where a person can see how far that has come.

use anyhow::Result;
use bytesize::ByteSize;

use crate::cli::print;
use crate::cli::progress::Spinner;

/// Does nothing if the engine has the image.
pub async fn pull(image: &str) -> Result<()> {
    let mut spinner = None;
    let show = |come, known| {
        let spinner = spinner.get_or_insert_with(|| {
            print::note(format!("pulling {image}, which is not on this machine"));
            Spinner::start("pulling")
        });
        if known > 0 {
            spinner.detail(format!("{} of {}", ByteSize(come), ByteSize(known)));
        }
    };
    let pulled = bridge_local::pull_image(image, show).await;
    pulled.map_err(|error| print::refusal(error.message, error.hint.unwrap_or_default()))
}
