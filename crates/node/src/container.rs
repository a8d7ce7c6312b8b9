//! One container's life: localise, launch, watch, kill, clean up.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use raddle_types::{ContainerId, ExitStatus, Resource};
use raddle_wire::Credentials;
use raddle_wire::proto::{ApplicationAccessType, ContainerLaunchContext, LocalResourceVisibility};
use rustix::process::Signal;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use crate::cache::Entry;
use crate::confine::Confined;
use crate::diagnostics::{Outcome, PRELAUNCH_ERR, unusable_folder};
use crate::folders::create_private;
use crate::logs::Audience;
use crate::memory::{Meter, recent_scan};
use crate::process::{Launch, Tree};
use crate::script::{Environment, inherited, launch_script};
use crate::state::Shared;
use crate::unpack::Source;
use crate::{USE_STOCK, blocking};

const SCRIPT: &str = "launch_container.sh";
const TOKENS: &str = "container_tokens";
const TOKENS_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";

/// A container that has been admitted.
pub(crate) struct Container {
    pub(crate) id: ContainerId,
    pub(crate) user: String,
    pub(crate) size: Resource,
    pub(crate) context: ContainerLaunchContext,
}

/// What the rest of the node can ask of a container.
pub(crate) struct Orders {
    /// Apart from the signals, so that no number of those can crowd it out.
    pub(crate) kill: Receiver<Outcome>,
    pub(crate) signals: Receiver<Signal>,
}

/// The name in the working folder, and what it links to.
type Link = (PathBuf, Arc<Entry>);

impl Container {
    pub(crate) async fn run(self, node: Arc<Shared>, mut orders: Orders) {
        let id = self.id;
        let outcome = self
            .run_to_end(&node, &mut orders)
            .await
            .unwrap_or_else(|cause| Outcome::never_started(&cause));
        node.complete(id, outcome);
        node.cache.trim();
        node.delete_after(node.settings.delete_delay, node.folders.work(id)).await;
    }

    async fn run_to_end(self, node: &Arc<Shared>, orders: &mut Orders) -> Result<Outcome, String> {
        self.check_runtime()?;
        let links = tokio::select! {
            biased;
            Some(killed) = orders.kill.recv() => return Ok(killed),
            links = self.localise(node) => links?,
        };
        node.cache.trim();
        let (id, size) = (self.id, self.size);
        let (shared, held) = (node.clone(), links.clone());
        let mut tree = blocking(move || self.launch(&shared, &held)).await?;
        node.mark_running(id);
        let killed = watch(node, id, size, &mut tree, orders).await;
        let code = tree.finish(node.settings.kill_delay).await;
        let (log_dir, tail_bytes) = (node.folders.logs(id), node.settings.stderr_tail_bytes);
        Ok(match killed {
            Some(request) => request.killed_with(code),
            None => blocking(move || Outcome::exited(id, code, &log_dir, tail_bytes)).await,
        })
    }

    /// Running outside the image that was asked for would look like success.
    fn check_runtime(&self) -> Result<(), String> {
        let mut variables = self.context.environment.iter();
        match variables.find(|pair| pair.key() == "YARN_CONTAINER_RUNTIME_TYPE").map(|p| p.value())
        {
            None | Some("" | "default") => Ok(()),
            Some(runtime) => {
                Err(format!("raddle's built-in node has no {runtime:?} runtime; {USE_STOCK}"))
            }
        }
    }

    async fn localise(&self, node: &Shared) -> Result<Vec<Link>, String> {
        let failed = |name: &str, cause| format!("cannot localise {name:?}: {cause}");
        // All are checked before any is copied, so that a hopeless container fails at once.
        let mut wanted = Vec::new();
        for pair in &self.context.local_resources {
            let resource = pair.value.clone().unwrap_or_default();
            let source = Source::new(&resource).map_err(|cause| failed(pair.key(), cause))?;
            let is_own = resource.visibility() == LocalResourceVisibility::Application;
            wanted.push((pair.key(), (source, is_own.then_some(self.id.app()))));
        }
        let mut links = Vec::new();
        for (name, key) in wanted {
            let entry = node.cache.get(key).await.map_err(|cause| failed(name, cause))?;
            links.push((name.into(), entry));
        }
        Ok(links)
    }

    fn launch(self, node: &Shared, links: &[Link]) -> Result<Tree, String> {
        let (work_dir, log_dir) = (node.folders.work(self.id), node.folders.logs(self.id));
        let (script_path, tokens_path) = (work_dir.join(SCRIPT), work_dir.join(TOKENS));
        let fixed = self.fixed_variables(node, &work_dir, &log_dir);
        let script = launch_script(&self.context, &node.settings.admin_env, &fixed, &log_dir);
        let audience = self.audience();
        // Hadoop's login fails on a token file of no bytes.
        let tokens = self.context.tokens.filter(|tokens| !tokens.is_empty());
        let tokens = tokens.unwrap_or_else(|| Credentials::default().encode());

        let work = Confined(&work_dir);
        let unusable = |error| unusable_folder(&node.folders.local(), &error);
        create_private(&work_dir).map_err(unusable)?;
        for (name, entry) in links {
            link(&work, name, &entry.path).map_err(|e| format!("cannot link a resource: {e}"))?;
        }
        let write_files = || {
            // Spark points java.io.tmpdir here.
            if !work_dir.join("tmp").exists() {
                work.folder("tmp".as_ref())?;
            }
            work.file(TOKENS.as_ref(), 0o600)?.write_all(&tokens)?;
            work.file(SCRIPT.as_ref(), 0o700)?.write_all(script.as_bytes())
        };
        write_files().map_err(unusable)?;
        let no_logs = |error| unusable_folder(&node.folders.all_logs(), &error);
        create_private(&log_dir).map_err(no_logs)?;
        audience.record(&node.folders, self.id.app()).map_err(no_logs)?;
        let open_log = |name: &str| File::create(log_dir.join(name)).map_err(no_logs);
        let launch = Launch {
            script: &script_path,
            work_dir: &work_dir,
            environment: [inherited(&node.settings), fixed].concat(),
            marker: (TOKENS_VARIABLE, &tokens_path),
            stdout: open_log("prelaunch.out")?,
            stderr: open_log(PRELAUNCH_ERR)?,
        };
        Tree::spawn(launch).map_err(|error| format!("cannot run /bin/bash: {error}"))
    }

    fn audience(&self) -> Audience {
        let mut acls = self.context.application_acls.iter();
        let view = acls.rfind(|acl| acl.access_type() == ApplicationAccessType::AppaccessViewApp);
        Audience { owner: self.user.clone(), viewers: view.map_or(" ", |view| view.acl()).into() }
    }

    fn fixed_variables(&self, node: &Shared, work_dir: &Path, log_dir: &Path) -> Environment {
        [
            ("CONTAINER_ID", self.id.to_string().into()),
            ("NM_HOST", node.id.host.to_string().into()),
            ("NM_PORT", node.id.port.to_string().into()),
            ("NM_HTTP_PORT", node.settings.http_port.to_string().into()),
            ("LOCAL_DIRS", node.folders.app(self.id.app()).into()),
            ("LOCAL_USER_DIRS", node.folders.local().into()),
            ("LOG_DIRS", log_dir.into()),
            ("USER", self.user.clone().into()),
            ("LOGNAME", self.user.clone().into()),
            ("HOME", std::env::var_os("HOME").unwrap_or_else(|| "/home/".into())),
            ("PWD", work_dir.into()),
            (TOKENS_VARIABLE, work_dir.join(TOKENS).into()),
        ]
        .map(|(name, value)| (name.into(), value))
        .into()
    }
}

/// A name ending in `*` links each file of a folder by its own name, as MapReduce's libjars need.
fn link(work: &Confined<'_>, name: &Path, target: &Path) -> io::Result<()> {
    if !name.ends_with("*") {
        return work.symlink(name, target);
    }
    target.read_dir()?.try_for_each(|entry| {
        entry.and_then(|entry| work.symlink(entry.file_name().as_ref(), &entry.path()))
    })
}

/// Returns when the main process ends, or with the reason why it must.
async fn watch(
    node: &Shared,
    id: ContainerId,
    size: Resource,
    tree: &mut Tree,
    orders: &mut Orders,
) -> Option<Outcome> {
    let period = node.settings.monitor_interval;
    let mut samples = interval_at(Instant::now() + period, period);
    samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut meter = Meter::new(size.memory_mb);
    loop {
        tokio::select! {
            biased;
            _ = tree.wait() => return None,
            Some(killed) = orders.kill.recv() => return Some(killed),
            _ = samples.tick() => {
                let family = tree.family.clone();
                let members = blocking(move || family.members(&recent_scan(period / 2))).await;
                let (usage, is_over) = meter.sample(&members);
                node.record_usage(id, usage);
                if is_over && node.settings.enforce_memory {
                    let verdict = meter.verdict(id, tree.family.main, members);
                    return Some(Outcome::new(ExitStatus::OVER_PHYSICAL_MEMORY, &verdict));
                }
            }
            Some(signal) = orders.signals.recv() => drop(tree.signal(signal).await),
        }
    }
}
