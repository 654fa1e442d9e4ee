//! The Hugging Face Hub: a model's small files, and datasets as a store.
//!
//! The Hub counts requests, and answers one for a large file with a signed link to a host that does
//! not. So a dataset's [`tree`] is listed once for each commit, and its [`files`] are read through
//! links that are kept until they expire, or from the [`cache`] that `huggingface_hub` uses too.

mod address;
mod cache;
mod checkpoint;
mod files;
mod pacing;
mod refusal;
mod revisions;
mod server;
mod settings;
mod tree;

pub use self::address::Address;
pub use self::checkpoint::checkpoint_file;
pub use self::files::Files;
pub use self::revisions::pinned;
pub use self::server::Server;
pub use self::settings::HubSettings;
pub use self::tree::entries;
