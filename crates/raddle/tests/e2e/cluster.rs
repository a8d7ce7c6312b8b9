//! A running `raddle up`, and applications whose AMs it starts.

use std::ffi::OsString;
use std::fs;
use std::ops::Deref;

use raddle_client::{Cluster, ManagedJob};
use raddle_config::{Reader, RmAddresses, Source};
use raddle_types::Resource;
use serde_json::Value;

use crate::sandbox::{FREE_PORTS, Process, RADDLE, Sandbox, wait_for};

pub const SMALL: Resource = Resource::new(128, 1);

pub struct Up {
    pub process: Process,
    sandbox: Sandbox,
}

impl Deref for Up {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// The text in one field of every row.
pub fn column<'a>(rows: &'a Value, field: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap_or("")).collect()
}

impl Up {
    pub fn new(arguments: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        Self::from(sandbox.start(&[&["up"], &FREE_PORTS[..], arguments].concat()), sandbox)
    }

    pub fn from(mut process: Process, sandbox: Sandbox) -> Self {
        process.wait_to_say("raddle is up");
        Self { process, sandbox }
    }

    /// In the same folder, on other ports.
    pub fn start_again(&mut self, arguments: &[&str]) {
        self.process = self.start(&[&["up"], &FREE_PORTS[..], arguments].concat());
        self.process.wait_to_say("raddle is up");
    }

    pub fn addresses(&self) -> RmAddresses {
        let folder = Some(self.path("state/raddle/conf"));
        let source = Source { folder, overrides: Vec::new(), defaults: Vec::new() };
        RmAddresses::read(&mut Reader::new(&source.load().unwrap()))
    }

    /// Every container then fails to start there.
    pub fn break_node(&self, host: &str) {
        wait_for("its first probe", || {
            self.json(&["why", host])["probe"].is_object().then_some(())
        });
        let local = self.path(&format!("state/raddle/nodes/{host}/local"));
        fs::remove_dir_all(&local).unwrap();
        fs::write(local, "").unwrap();
    }

    /// Its AM runs `script`, and succeeds if that does. It has two attempts.
    pub fn submit(&self, user: &str, size: Resource, script: &str) -> String {
        let addresses = self.addresses();
        let scheduler = addresses.scheduler.to_string();
        let command = [RADDLE, "master", "--scheduler", &scheduler, "sh", "-c", script];
        let command = command.map(OsString::from).into();
        let job = ManagedJob { name: "test".into(), command, size, attempts: 2 };
        block_on(Cluster::new(&addresses, user).submit_managed(&job)).unwrap().to_string()
    }

    /// What a stock client would be told.
    pub fn diagnostics(&self, app: &str) -> String {
        let report = block_on(Cluster::new(&self.addresses(), "test").report(app.parse().unwrap()));
        report.unwrap().diagnostics().into()
    }

    /// `raddle why --json`, once the application has ended.
    pub fn story(&self, app: &str) -> Value {
        wait_for("the application to end", || {
            let story = self.json(&["why", app]);
            ["FINISHED", "FAILED", "KILLED"].contains(&story["state"].as_str()?).then_some(story)
        })
    }

    /// A good job from each of three users, side by side. Returns the host of every attempt.
    pub fn run_good_jobs(&self) -> Vec<String> {
        let apps = ["ads", "etl", "search"].map(|user| self.submit(user, SMALL, "sleep 0.2"));
        let hosts = |app: String| {
            let story = self.story(&app);
            assert_eq!(story["final_status"], "SUCCEEDED", "{story:#}");
            Vec::from_iter(column(&story["attempts"], "host").into_iter().map(String::from))
        };
        apps.into_iter().flat_map(hosts).collect()
    }

    pub fn standing(&self, host: &str) -> String {
        self.json(&["why", host])["standing"].as_str().unwrap().into()
    }
}
