//! The Hugging Face Hub.

mod checkpoint;
mod server;
mod settings;

pub use self::checkpoint::checkpoint_file;
