//! Resources: their three types, the cache, and archives that try to leave their folder.

use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use raddle_types::Time;
use raddle_wire::proto::LocalResourceType::{Archive, File, Pattern};
use raddle_wire::proto::{
    ContainerLaunchContext, LocalResource, LocalResourceType, LocalResourceVisibility,
    StringLocalResourceMap, Url,
};
use tar::EntryType::{self, Link, Regular, Symlink};

use crate::cluster::{Cluster, shell, until_gone};

fn resource(path: &Path, kind: LocalResourceType) -> LocalResource {
    let file = Some(path.to_str().unwrap().into());
    LocalResource {
        resource: Some(Url { scheme: Some("file".into()), file, ..Default::default() }),
        timestamp: Some(Time::from(fs::metadata(path).unwrap().modified().unwrap()).0),
        r#type: Some(kind.into()),
        visibility: Some(LocalResourceVisibility::Private.into()),
        ..Default::default()
    }
}

fn stage(cluster: &Cluster, name: &str, bytes: &[u8], kind: LocalResourceType) -> LocalResource {
    let path = cluster.scratch.path().join(name);
    fs::write(&path, bytes).unwrap();
    resource(&path, kind)
}

fn with(resources: &[(&str, &LocalResource)], script: &str) -> ContainerLaunchContext {
    let pair = |(name, resource): &(&str, &LocalResource)| StringLocalResourceMap {
        key: Some(name.to_string()),
        value: Some((*resource).clone()),
    };
    ContainerLaunchContext {
        local_resources: resources.iter().map(pair).collect(),
        ..shell(script)
    }
}

/// Each entry holds its own name.
fn zip(names: &[&str]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in names {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writeln!(writer, "{name}").unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The third part is a file's content or a link's target. Names are written unchecked.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (target, content) = if kind == Regular { ("", text) } else { (text, "") };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Where the container's link to the resource leads.
async fn cached(cluster: &Cluster, resource: &LocalResource) -> PathBuf {
    cluster.output(&with(&[("r", resource)], "test -e r && readlink -n r")).await.into()
}

async fn failure(cluster: &Cluster, name: &str, resource: &LocalResource) -> String {
    let status = cluster.run(&with(&[(name, resource)], "true")).await;
    assert_eq!(status.exit_status(), -1000, "{status:?}");
    status.diagnostics().into()
}

#[tokio::test]
async fn the_type_decides_what_is_unpacked() {
    let cluster = Cluster::start(&[]).await;
    let tarred = tar(&[
        (Regular, "./bin/tool", "echo from tar\n"),
        (Link, "bin/hard", "./bin/tool"),
        (Symlink, "bin/sh", "/bin/sh"),
    ]);
    let mut gzipped = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzipped.write_all(&tarred).unwrap();
    let jar = zip(&["lib/a.jar", "Main.class", "x/lib/b"]);
    let pattern = Some("(?:classes/|lib/).*".into());
    let folder = cluster.scratch.path().join("folder");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("inner"), "from folder\n").unwrap();
    let resources = [
        ("sub/dir/run", &stage(&cluster, "s.sh", b"echo from file", File)),
        ("packed", &stage(&cluster, "py.zip", &zip(&["a"]), File)),
        ("conf", &stage(&cluster, "conf.ZIP", &zip(&["a/b"]), Archive)),
        ("plain", &stage(&cluster, "env.tar", &tarred, Archive)),
        ("env", &stage(&cluster, "env.tgz", &gzipped.finish().unwrap(), Archive)),
        ("other", &stage(&cluster, "x.rar", b"copied\n", Archive)),
        ("job", &LocalResource { pattern, ..stage(&cluster, "job.jar", &jar, Pattern) }),
        ("libjars/*", &resource(&folder, File)),
    ];
    let script = "set -e; sub/dir/run; test -f packed; cat conf/a/b other inner
        plain/bin/tool; env/bin/sh env/bin/hard; find job/ -type f | sort";
    let expected =
        "from file\na/b\ncopied\nfrom folder\nfrom tar\nfrom tar\njob/job.jar\njob/lib/a.jar\n";
    assert_eq!(cluster.output(&with(&resources, script)).await, expected);
}

#[tokio::test]
async fn concurrent_containers_share_one_copy() {
    let cluster = Cluster::start(&[]).await;
    let names: Vec<_> = (0..300).map(|n| n.to_string()).collect();
    let big = zip(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let big = stage(&cluster, "big.zip", &big, Archive);
    let context = with(&[("r", &big)], "ls r/ | wc -l");
    let outputs =
        tokio::join!(cluster.output(&context), cluster.output(&context), cluster.output(&context));
    assert_eq!(<[String; 3]>::from(outputs), ["300\n"; 3]);
    assert_eq!(cluster.dir.join("local/filecache").read_dir().unwrap().count(), 1);

    let copy = cached(&cluster, &big).await;
    fs::remove_dir_all(&copy).unwrap();
    assert_ne!(cached(&cluster, &big).await, copy);
}

#[tokio::test]
async fn the_cache_drops_the_least_recently_used_but_nothing_in_use() {
    let cluster = Cluster::start(&[("localizer.cache.target-size-mb", "1")]).await;
    let [held, old, warm, new] =
        ["held", "old", "warm", "new"].map(|name| stage(&cluster, name, &[0; 300_000], File));
    let holder = cluster.launch(&with(&[("r", &held)], "readlink r; sleep 600")).await;
    let held = PathBuf::from(&cluster.lines(holder, 1).await[0]);
    cached(&cluster, &warm).await;
    let old = cached(&cluster, &old).await;
    let warm = cached(&cluster, &warm).await;
    let new = cached(&cluster, &new).await;
    until_gone(&old).await;
    assert!(held.exists() && warm.exists() && new.exists());
}

#[tokio::test]
async fn an_applications_own_resources_end_with_it() {
    let cluster = Cluster::start(&[]).await;
    let shared = stage(&cluster, "a", b"a", File);
    let visibility = Some(LocalResourceVisibility::Application.into());
    let own = cached(&cluster, &LocalResource { visibility, ..shared.clone() }).await;
    let shared = cached(&cluster, &shared).await;
    cluster.finish_app().await;
    until_gone(&own).await;
    assert!(shared.exists());
}

#[tokio::test]
async fn a_resource_that_cannot_be_had_fails_the_container_with_the_cause() {
    let cluster = Cluster::start(&[]).await;
    let good = stage(&cluster, "a.txt", b"a", File);
    let at = |scheme: &str, file: &str| {
        let url =
            Url { scheme: Some(scheme.into()), file: Some(file.into()), ..Default::default() };
        LocalResource { resource: Some(url), ..good.clone() }
    };
    let missing = format!("{}/missing", cluster.scratch.path().display());
    let cut_short = &tar(&[(Regular, "a", &"x".repeat(2000))])[..1000];
    for (resource, words) in [
        (at("hdfs", "/user/a.jar"), "stock NodeManagers"),
        (at("file", &missing), "missing: No such file"),
        (LocalResource { timestamp: Some(1), ..good.clone() }, "changed on src filesystem"),
        (stage(&cluster, "bad.zip", b"not a zip", Archive), "bad.zip: "),
        (stage(&cluster, "cut.tar", cut_short, Archive), "cut.tar: "),
    ] {
        let diagnostics = failure(&cluster, "r", &resource).await;
        assert!(diagnostics.contains(words), "{diagnostics}");
    }
    assert_eq!(cluster.dir.join("local/filecache").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn nothing_is_written_outside_its_folder() {
    let cluster = Cluster::start(&[]).await;
    let outside = cluster.scratch.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("kept"), "untouched").unwrap();
    let outside = outside.to_str().unwrap();
    let (new, kept) = (&*format!("{outside}/new"), &*format!("{outside}/kept"));
    let up = "../../../../../outside/new";
    for (name, bytes) in [
        ("1.zip", zip(&[up])),
        ("2.zip", zip(&[new])),
        ("3.tar", tar(&[(Regular, up, "x")])),
        ("4.tar", tar(&[(Regular, new, "x")])),
        ("5.tar", tar(&[(Symlink, "door", outside), (Regular, "door/new", "x")])),
        ("6.tar", tar(&[(Link, "hard", kept)])),
        ("7.tar", tar(&[(Symlink, "door", outside), (Link, "hard", "door/kept")])),
    ] {
        let diagnostics = failure(&cluster, "r", &stage(&cluster, name, &bytes, Archive)).await;
        assert!(diagnostics.contains("could leave its folder"), "{diagnostics}");
    }
    let file = stage(&cluster, "file", b"", File);
    for name in [up, new, ""] {
        assert!(failure(&cluster, name, &file).await.contains("could leave its folder"));
    }
    let replaced = tar(&[(Symlink, "a", kept), (Regular, "a", "inside")]);
    let replaced = stage(&cluster, "8.tar", &replaced, Archive);
    assert_eq!(cluster.output(&with(&[("r", &replaced)], "cat r/a")).await, "inside");
    assert_eq!(fs::read_to_string(kept).unwrap(), "untouched");
    assert!(!fs::exists(new).unwrap());
}
