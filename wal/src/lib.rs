//! A checksummed, segmented write-ahead log.
//!
//! The log stores batches: opaque records, which replay reads, and blobs, which it skips. It has no
//! threads and no clock, and does all I/O through [`Disk`], so a simulator can drive it.
//! `docs/format.md` specifies the bytes.
//!
//! ```
//! # use std::sync::Arc;
//! # use wal::{Batch, Directory, Options, Recovery};
//! # let folder = tempfile::tempdir().unwrap();
//! let disk = Arc::new(Directory::lock(folder.path())?);
//! let mut recovery = Recovery::begin(disk, Options { segment_size: 1 << 20, seed: 7 })?;
//! let log = recovery.log();
//! while let Some(stored) = recovery.next()? {
//!     println!("{} bytes of records to replay", stored.records.len());
//! }
//! let (mut writer, _torn) = recovery.finish()?;
//!
//! let mut batch = Batch::default();
//! batch.records.extend(b"a record");
//! batch.push_blob(42, "body".into());
//! let (_mark, mut blobs) = writer.append(&batch)?;
//! assert_eq!(log.read_blob(blobs.next(4), 42)?, "body");
//! # Ok::<(), wal::Error>(())
//! ```

mod batch;
mod blob;
mod directory;
mod disk;
mod error;
mod frozen;
mod log;
mod reader;
mod recovery;
mod salvage;
mod scan;
mod segment;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
#[cfg(test)]
mod tests;
mod torn;
mod writer;

pub use batch::{Batch, Mark, Stored};
pub use blob::{BlobRef, Blobs};
pub use directory::Directory;
pub use disk::{Disk, File};
pub use error::{Error, Result};
pub use frozen::Frozen;
pub use log::Log;
pub use recovery::Recovery;
pub use salvage::{Damage, Found, Salvage};
pub use scan::Scan;
pub use segment::Segment;
pub use torn::TornTail;
pub use writer::{Options, Writer};
