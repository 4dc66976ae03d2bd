//! The files that a throwaway server runs. A patch that is installed over a build changes neither its
//! path, nor its version, nor its flags.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use benchprobe_model::digest;

use crate::pg::cluster::Cluster;
use crate::pg::connection::Connection;
use crate::store::private::{Stamp, stamp};

/// It is the instrument, and a later release of it goes on with an earlier one's experiments.
const OWN_MODULE: &str = "benchprobe.so";

/// Each file by name, as it was first seen.
#[derive(Default)]
pub struct Programs(BTreeMap<String, (PathBuf, Option<Stamp>, String)>);

/// Of a file of any size.
pub fn digest_of(path: &Path) -> Result<String> {
    let read = || -> std::io::Result<u64> {
        let (mut file, mut hash) = (File::open(path)?, 0u64);
        loop {
            let mut chunk = hash.to_le_bytes().to_vec();
            if file.by_ref().take(1 << 20).read_to_end(&mut chunk)? == 0 {
                return Ok(hash);
            }
            hash = digest::of_encoded(&chunk);
        }
    };
    Ok(format!("{:016x}", read().with_context(|| format!("cannot read {}", path.display()))?))
}

impl Programs {
    /// The server, the modules that it uses, and what is put around it. `texts` are scripts, which
    /// may load a module by its name.
    pub fn find(cluster: &Cluster, connection: &Connection, texts: &[&str]) -> Result<Self> {
        let (libdir, search, mut modules): (String, String, Vec<String>) =
            connection.value(include_str!("../../sql/modules.sql"), &[])?;
        let quoted = texts.iter().flat_map(|text| text.split('\'').skip(1).step_by(2));
        let is_name = |word: &&str| word.len() < 64 && !word.contains(char::is_whitespace);
        modules.extend(quoted.filter(is_name).map(str::to_owned));
        let module = |name: &String| {
            let file = format!("{}.so", name.trim_end_matches(".so").replace("$libdir", &libdir));
            let mut places = search.split(':').map(|place| place.replace("$libdir", &libdir));
            places
                .find_map(|place| Some(Path::new(&place).join(&file)).filter(|path| path.is_file()))
        };
        let launch = &cluster.launch;
        let preloaded =
            launch.env.get("LD_PRELOAD").into_iter().flat_map(|all| all.split([' ', ':']));
        let paths = [cluster.installation.program("postgres")]
            .into_iter()
            .chain(modules.iter().filter_map(module))
            .chain(preloaded.map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()))
            .chain(launch.wrapper.first().and_then(|wrapper| which::which(wrapper).ok()));
        let mut files = BTreeMap::new();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name != OWN_MODULE && !files.contains_key(&name) {
                // One that may be run but not read is left out.
                let (stamp, digest) = (stamp(&path), digest_of(&path).ok());
                files.extend(digest.map(|digest| (name, (path, stamp, digest))));
            }
        }
        Ok(Self(files))
    }

    pub fn digests(&self) -> BTreeMap<&str, &str> {
        self.0.iter().map(|(name, (.., digest))| (name.as_str(), digest.as_str())).collect()
    }

    /// Every run starts the server anew, and so would take up a new build.
    pub fn check_unchanged(&self) -> Result<()> {
        for (path, first, digest) in self.0.values() {
            ensure!(
                stamp(path) == *first || digest_of(path).is_ok_and(|now| now == *digest),
                "the build has changed during the experiment: {} is another file now; put it back, or run a new experiment",
                path.display()
            );
        }
        Ok(())
    }
}
