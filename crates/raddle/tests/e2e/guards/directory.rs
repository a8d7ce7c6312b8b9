//! A user directory and a name server that hang or fail. `interop/loopback.c` plays both, inside
//! the C library's own calls; its users are named `ldap-*`, and are in the group `root`.

use std::fs;

use raddle_wire::proto::admin::*;
use raddle_wire::proto::*;
use raddle_wire::{Exception, Message, Protocol, RemoteError};

use super::messages::*;
use super::preloaded::{Site, write_settings};
use super::rm::{Raw, assert_refused, framed};
use crate::sandbox::{Sandbox, wait_for};
use crate::web::http::KILLED;

/// A caller who waits for a hung look-up under this limit fails the test.
const NO_LIMIT: &str = "-Dhadoop.security.groups.shell.command.timeout=1h";
/// Long enough for a look-up that does not hang, on a busy machine.
const SHORT_LIMIT: &str = "-Dhadoop.security.groups.shell.command.timeout=3s";
const BY_GROUP: (&str, &str) = ("yarn.scheduler.capacity.queue-mappings", "g:root:staff");

impl Site {
    fn look_ups(&self) -> usize {
        fs::read_to_string(self.folder.join("ldap.log")).unwrap_or_default().lines().count()
    }

    /// Submits with no queue named, and gives the queue that was chosen.
    fn queue_of(&self, user: &str) -> Result<String, RemoteError> {
        let mut client = self.rm.ports.user(user);
        let id = client.new_app();
        client.call(&unmanaged(id, |_| ()))?;
        Ok(client.ok(&report(id)).application_report.unwrap().queue().into())
    }
}

#[test]
fn nobody_waits_for_groups_that_decide_nothing() {
    // With ACLs off, a queue's ACL is idle, and the admins' applies only to admin calls.
    let acls = [
        ("yarn.scheduler.capacity.root.acl_administer_queue", " root"),
        ("yarn.admin.acl", "ldap-boss root"),
    ];
    let site = Site::new(&[NO_LIMIT], &acls);
    site.create("ldap.hangs");
    let (id, _master) = site.rm.ports.master("ldap-ada");
    site.web.get("/cluster?user.name=ldap-ada").is(200, &[]);
    site.web.put(&format!("apps/{id}/state?user.name=ldap-bo"), KILLED).is(200, &["KILLED"]);
    site.rm.ports.admin("ldap-boss").ok(&RefreshQueuesRequest {});
    assert_eq!(site.look_ups(), 0);
}

#[test]
fn groups_are_looked_up_once_a_refresh_makes_them_matter_and_then_cached() {
    let site = Site::new(&[NO_LIMIT], &[("yarn.admin.acl", "ldap-boss")]);
    let (mut boss, mut ada) = (site.rm.ports.admin("ldap-boss"), site.rm.ports.admin("ldap-ada"));
    site.create("ldap-ada");
    assert_eq!(site.queue_of("ldap-ada").unwrap(), "root.default");
    assert_refused(ada.call(&RefreshNodesRequest::default()), Exception::Yarn, &["only admins"]);
    assert_eq!(site.look_ups(), 0);

    write_settings(&site.folder, &[BY_GROUP, ("yarn.admin.acl", "ldap-boss root")]);
    boss.ok(&RefreshQueuesRequest {});
    for _ in 0..3 {
        assert_eq!(site.queue_of("ldap-ada").unwrap(), "root.staff");
        assert_eq!(site.queue_of("ldap-bo").unwrap(), "root.default");
    }
    boss.ok(&RefreshAdminAclsRequest {});
    ada.ok(&RefreshNodesRequest::default());
    assert_eq!(site.look_ups(), 2);

    // The change also reaches a connection that is already open.
    site.remove("ldap-ada");
    site.create("ldap-bo");
    boss.ok(&RefreshUserToGroupsMappingsRequest {});
    assert_refused(ada.call(&RefreshNodesRequest::default()), Exception::Yarn, &["only admins"]);
    assert_eq!(site.queue_of("ldap-bo").unwrap(), "root.staff");
}

#[test]
fn without_the_directory_old_groups_serve_and_unknown_ones_are_an_error() {
    let mut site = Site::new(&[SHORT_LIMIT, "-Dhadoop.security.groups.cache.secs=0"], &[BY_GROUP]);
    site.create("ldap-ada");
    site.create("ldap-bo");
    assert_eq!(site.queue_of("ldap-ada").unwrap(), "root.staff");

    for (outage, cause) in [("ldap.fails", "os error 5"), ("ldap.hangs", "no answer in 3 s")] {
        site.create(outage);
        let (ada, bo) = std::thread::scope(|scope| {
            let ada = scope.spawn(|| site.queue_of("ldap-ada"));
            let bo = site.queue_of("ldap-bo");
            (ada.join().unwrap(), bo)
        });
        assert_eq!(ada.unwrap(), "root.staff");
        assert_refused(bo, Exception::Retriable, &["the groups of ldap-bo", cause]);
        site.remove(outage);
    }
    wait_for("the directory's return", || site.queue_of("ldap-bo").ok());
    site.rm.process.wait_to_say("looking up the groups of ldap-");
}

#[test]
fn a_hung_directory_holds_up_only_those_who_need_it() {
    let site = Site::new(&[NO_LIMIT], &[BY_GROUP]);
    site.create("ldap.hangs");
    let submit = |number| {
        let mut raw = Raw::named(site.rm.ports.client, &format!("ldap-{}", number / 2));
        raw.send(&framed(Protocol::Client, &unmanaged(app(number), |_| ())));
        raw
    };
    // Two connections for each of 50 users.
    let waiting = Vec::from_iter((2..102).map(submit));
    wait_for("the look-ups to hang", || (site.look_ups() >= 8).then_some(()));
    site.rm.ports.node().ok(&enrolment(0));
    site.web.get("apps?user.name=ldap-1").is(200, &[]);
    site.rm.ports.admin("ldap-1").ok(&RefreshQueuesRequest {});
    assert_eq!(site.look_ups(), 8);

    site.remove("ldap.hangs");
    for mut raw in waiting {
        raw.receive().unwrap();
    }
    assert_eq!(site.look_ups(), 50);
}

#[test]
fn an_applications_own_acl_makes_groups_matter_also_after_a_restart() {
    let acls = [
        ("yarn.acl.enable", "true"),
        ("yarn.admin.acl", "boss"),
        ("yarn.scheduler.capacity.root.acl_administer_queue", "boss"),
    ];
    let state = Sandbox::new();
    let start = || {
        let site = Site::new(&[NO_LIMIT, "--state", &state.name("store")], &acls);
        site.create("ldap-ada");
        site
    };
    let view = |site: &Site, user| {
        site.web.get(&format!("/api/v1/applications/{}?user.name={user}", app(1))).status
    };
    let site = start();
    assert_eq!((view(&site, "ldap-ada"), site.look_ups()), (404, 0));
    let viewers = ApplicationAclMap {
        access_type: Some(ApplicationAccessType::AppaccessViewApp.into()),
        acl: Some(" root".into()),
    };
    let launch = ContainerLaunchContext { application_acls: vec![viewers], ..Default::default() };
    let share = |context: &mut ApplicationSubmissionContext| {
        context.am_container_spec = Some(launch.encode_to_vec());
    };
    site.rm.ports.user("owner").ok(&unmanaged(app(1), share));
    assert_eq!([view(&site, "ldap-ada"), view(&site, "ldap-bo")], [200, 403]);
    drop(site);

    let site = start();
    assert_eq!(view(&site, "ldap-ada"), 200);
    site.create("ldap.fails");
    site.web.get("apps?user.name=ldap-bo").is(503, &["the groups of ldap-bo"]);
    site.web.get("metrics?user.name=ldap-bo").is(200, &[]);
    site.rm.ports.user("ldap-bo").metrics();
}

#[test]
fn a_proxy_users_host_that_hangs_in_dns_holds_up_no_other() {
    let site = Site::new(
        &[NO_LIMIT],
        &[
            ("hadoop.proxyuser.hue.hosts", "slow-dns.test,unknown.test,localhost"),
            ("hadoop.proxyuser.hue.users", "ldap-bo"),
            ("hadoop.proxyuser.hue.groups", "root"),
            ("hadoop.proxyuser.oozie.hosts", "unknown.test"),
            ("hadoop.proxyuser.oozie.users", "*"),
        ],
    );
    let act = |proxy, user| site.web.get(&format!("userinfo?user.name={proxy}&doAs={user}"));
    wait_for("the look-up to hang", || site.folder.join("slow-dns.test").exists().then_some(()));
    act("hue", "ldap-bo").is(200, &["ldap-bo"]);
    act("oozie", "ldap-bo").is(403, &["super-user: oozie from IP 127.0.0.1"]);
    assert_eq!(site.look_ups(), 0);

    site.create("ldap-ada");
    act("hue", "ldap-ada").is(200, &["ldap-ada"]);
    act("hue", "ldap-eve").is(403, &["hue is not allowed to impersonate ldap-eve"]);
}
