//! What `/conf` may show.

use raddle_config::{Configuration, Reader, RmSettings};

#[test]
fn no_secret_shows_by_its_key_in_its_value_or_through_a_variable() {
    let configuration = Configuration::default().with_overrides([
        ("fs.s3a.bucket.b.secret.key", "hunter2"),
        ("hadoop.zk.auth", "digest:rm:hunter2"),
        ("yarn.resourcemanager.zk-auth", "digest:rm:hunter2"),
        ("hadoop.security.group.mapping.ldap.bind.password", "hunter2"),
        ("hadoop.security.sensitive-config-keys", "^site\\."),
        ("site.word", "hunter2"),
        ("ha.zookeeper.auth", "digest:u:hunter2"),
        ("fs.azure.sas.box.account", "sv=1&sig=hunter2"),
        ("fs.cosn.userinfo.secretKey", "hunter2"),
        ("db.password", "${far}"),
        ("far", "${further}"),
        ("further", "hunter2"),
        ("opts", "-Xmx1g -Djavax.net.ssl.keyStorePassword=hunter2"),
        ("url", "jdbc:mysql://rm:hunter2@db/x"),
        ("borrowed", "${site.word}"),
        ("path", "${env.PATH}"),
        ("through", "${path}"),
        ("yarn.resourcemanager.hostname", "rm1"),
    ]);
    let listing = configuration.listing(true);
    assert!(!format!("{listing:?} {configuration:?}").contains("hunter2"));
    let value = |key| listing.iter().find(|it| it.key == key).unwrap().value.as_deref().unwrap();
    assert_eq!(
        ["borrowed", "path", "through", "yarn.resourcemanager.address"].map(value),
        ["${site.word}", "${env.PATH}", "${path}", "rm1:8032"]
    );
}

#[test]
fn the_defaults_that_are_shown_are_those_in_force() {
    let settings = |configuration: &Configuration| {
        let mut settings = RmSettings::read(&mut Reader::new(configuration));
        settings.configuration = Default::default();
        // Unset, this follows the number of applications kept in memory.
        settings.core.max_stored_apps = 0;
        settings.web.has_default_port = true;
        format!("{settings:#?}")
    };
    let unset = Configuration::default();
    let shown = unset.listing(true).into_iter().filter_map(|it| Some((it.key, it.value?)));
    let written_out = settings(&Configuration::default().with_overrides(shown));
    settings(&unset).lines().zip(written_out.lines()).for_each(|(a, b)| assert_eq!(a, b));
}
