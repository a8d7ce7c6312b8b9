//! Starts either ResourceManager on free loopback ports, from the same files.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use raddle_client::Cluster;
use raddle_config::{Address, RmAddresses, site_xml};
use raddle_wire::proto::{GetClusterNodesRequest, NodeState};

use crate::daemon::{Daemon, isolated};

const LOOPBACK: &str = "127.0.0.1";
const POLL: Duration = Duration::from_millis(100);
pub const ADDRESS_KEYS: [&str; 5] = [
    "yarn.resourcemanager.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.resource-tracker.address",
    "yarn.resourcemanager.admin.address",
    "yarn.resourcemanager.webapp.address",
];

#[derive(Clone, Copy)]
pub enum Program<'a> {
    Raddle(&'a Path),
    /// With the folder of Hadoop's jars.
    Stock(&'a Path),
}

pub struct Rm {
    daemon: Daemon,
    pub conf: PathBuf,
    pub addresses: RmAddresses,
}

impl Rm {
    pub fn start(program: Program, dir: &Path, settings: &[(&str, &str)]) -> anyhow::Result<Self> {
        let ports = free_addresses()?;
        let settings = settings.iter().map(|&(key, value)| (key, value.to_owned()));
        let (capacity, yarn): (Vec<_>, Vec<_>) = (ADDRESS_KEYS.into_iter())
            .zip(ports.iter().map(Address::to_string))
            .chain(settings)
            .partition(|(key, _)| key.starts_with("yarn.scheduler.capacity."));
        let conf = dir.join("conf");
        fs::create_dir(&conf)?;
        for (name, pairs) in [
            ("core-site.xml", vec![]),
            ("yarn-site.xml", yarn),
            ("capacity-scheduler.xml", capacity),
        ] {
            fs::write(conf.join(name), site_xml(pairs)?)?;
        }
        let mut command = match program {
            Program::Raddle(binary) => {
                let mut command = isolated(binary, dir);
                command.args(["serve", "--conf"]).arg(&conf);
                command
            }
            Program::Stock(jars) => stock(jars, dir, &conf)?,
        };
        let daemon = Daemon::start(&mut command, &dir.join("rm.log"))?;
        let [client, scheduler, tracker, admin, web] = ports;
        Ok(Self { daemon, conf, addresses: RmAddresses { client, scheduler, tracker, admin, web } })
    }

    pub fn client(&self, user: &str) -> Cluster {
        Cluster::new(&self.addresses, user)
    }

    pub async fn wait_for_nodes(&mut self, count: usize) -> anyhow::Result<()> {
        let mut client = self.client("bench");
        let running = GetClusterNodesRequest { node_states: vec![NodeState::NsRunning.into()] };
        let reached = async |_: &Daemon| {
            client.call(&running).await.is_ok_and(|reply| reply.node_reports.len() == count)
        };
        self.daemon.wait_until(POLL, reached).await
    }
}

fn free_addresses() -> anyhow::Result<[Address; ADDRESS_KEYS.len()]> {
    let listeners = ADDRESS_KEYS.map(|_| TcpListener::bind((LOOPBACK, 0)));
    let mut addresses = ADDRESS_KEYS.map(|_| Address::new(LOOPBACK, 0));
    for (address, listener) in addresses.iter_mut().zip(listeners) {
        address.port = listener?.local_addr()?.port();
    }
    Ok(addresses)
}

fn stock(jars: &Path, dir: &Path, conf: &Path) -> anyhow::Result<Command> {
    // The hosts file keeps the JVM off DNS.
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    fs::write(dir.join("hosts"), format!("{LOOPBACK} localhost {machine}\n"))?;
    fs::write(
        conf.join("log4j.properties"),
        "log4j.rootLogger=WARN,console\n\
         log4j.appender.console=org.apache.log4j.ConsoleAppender\n\
         log4j.appender.console.layout=org.apache.log4j.SimpleLayout\n",
    )?;
    let mut command = isolated("java".as_ref(), dir);
    command.args(["-Xmx1g", "--add-opens=java.base/java.lang=ALL-UNNAMED"]);
    command.args(["-Djava.net.preferIPv4Stack=true", "-Djdk.net.hosts.file=hosts"]);
    command.arg(format!("-Djava.io.tmpdir={}", dir.display()));
    command.arg("-cp").arg(format!("{}:{}/*", conf.display(), jars.canonicalize()?.display()));
    command.arg("org.apache.hadoop.yarn.server.resourcemanager.ResourceManager");
    Ok(command)
}
