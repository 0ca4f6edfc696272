//! Where a relay's config file and data are. Flags beat the environment, which beats the file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::config::Config;

pub const CONFIG_FILE: &str = "hookwal.toml";

#[derive(clap::Args)]
pub struct Place {
    /// The config file [default: ./hookwal.toml, if there is one]
    #[arg(global = true, long, env = "HOOKWAL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where the data lives [default: ./hookwal-data]
    #[arg(global = true, long, env = "HOOKWAL_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// For a first look: no token, loopback only, quick retries, data in ./hookwal-demo
    #[arg(global = true, long)]
    pub demo: bool,
}

impl Place {
    /// The configuration and the data directory.
    pub fn load(&self) -> anyhow::Result<(Config, PathBuf)> {
        self.load_with(|file, demo| Ok(Config::load(file, demo, crate::ingest::check_envelope)?))
    }

    /// `read` takes the file, if there is one, and whether this is the demo.
    pub fn load_with(
        &self,
        read: impl FnOnce(Option<&Path>, bool) -> anyhow::Result<Config>,
    ) -> anyhow::Result<(Config, PathBuf)> {
        let default = Path::new(CONFIG_FILE);
        let file = self.config.as_deref().or(default.exists().then_some(default));
        let mut config = read(file, self.demo)?;
        // The demo has no token, so it never opens the real data just because a file names it.
        let (in_file, default) = match self.demo {
            true => (None, "hookwal-demo"),
            false => (config.storage.data_dir.clone(), "hookwal-data"),
        };
        config.storage.postgres.take_if(|_| self.demo);
        let data_dir = self.data_dir.clone().or(in_file).unwrap_or_else(|| default.into());
        Ok((config, data_dir))
    }
}

/// For a command that writes a store's files anew. The relay could not open those that root made.
pub fn ensure_own(data_dir: &Path) -> anyhow::Result<()> {
    let owner = data_dir.metadata().map_or(0, |folder| folder.uid());
    anyhow::ensure!(
        owner == 0 || !rustix::process::geteuid().is_root(),
        "{} belongs to another user, who could not read what root writes there; \
         run this with: sudo -u '#{owner}'",
        data_dir.display()
    );
    Ok(())
}
