use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use raddle_store::{Change, Store, StoreError};
use tempfile::TempDir;

type Records = Vec<(String, Vec<u8>)>;

fn set(key: &str, value: &[u8]) -> Change {
    Change { key: key.to_owned(), value: Some(value.to_vec()) }
}

fn file(dir: &Path) -> PathBuf {
    dir.join("raddle.store")
}

/// A store's bytes as kill -9 leaves them and as a clean stop does, and its records. The last commit sets `last`.
async fn sample() -> ([Vec<u8>; 2], Records) {
    let dir = TempDir::new().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    let apps: Vec<_> = (0..40).map(|n| set(&format!("app/{n}"), &[n + 1; 700])).collect();
    store.commit(&apps).await.unwrap();
    store.commit(&[set("last", b"acknowledged last")]).await.unwrap();
    let records = store.load().await.unwrap();
    let killed = fs::read(file(dir.path())).unwrap();
    drop(store);
    ([killed, fs::read(file(dir.path())).unwrap()], records)
}

/// Opens and loads a store with these bytes, which must stay as they are whatever comes of it.
async fn read(bytes: &[u8]) -> Result<Records, StoreError> {
    let dir = TempDir::new().unwrap();
    fs::write(file(dir.path()), bytes).unwrap();
    let outcome = async { Store::open(dir.path())?.load().await }.await;
    assert!(fs::read(file(dir.path())).unwrap() == bytes, "the file changed");
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    outcome
}

#[tokio::test]
async fn changes_outlast_the_process() {
    let dir = TempDir::new().unwrap();
    let odd = format!("host/../\0\n é{}", "x".repeat(240));
    let mut store = Store::open(dir.path()).unwrap();
    assert_eq!(store.load().await.unwrap(), []);
    store.commit(&[set("keys", b"old"), set("app/1", b"gone"), set(&odd, b"")]).await.unwrap();
    drop(store);

    let mut store = Store::open(dir.path()).unwrap();
    let delete = |key: &str| Change { key: key.to_owned(), value: None };
    store.commit(&[set("keys", b"new"), delete("app/1"), delete("app/never")]).await.unwrap();
    let killed = fs::read(file(dir.path())).unwrap();
    assert_eq!(read(&killed).await.unwrap(), [(odd, vec![]), ("keys".into(), b"new".into())]);
}

#[test]
fn it_works_while_the_pool_for_blocking_work_is_full() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().max_blocking_threads(1).build().unwrap();
    let (_hold, held) = std::sync::mpsc::channel::<()>();
    runtime.spawn_blocking(move || held.recv());
    let dir = TempDir::new().unwrap();
    let mut store = Store::open(dir.path()).unwrap();
    let work = async {
        store.commit(&[set("key", b"value")]).await.unwrap();
        store.load().await.unwrap()
    };
    let patience = std::time::Duration::from_secs(60);
    let records = runtime.block_on(async { tokio::time::timeout(patience, work).await });
    assert_eq!(records.unwrap(), [("key".into(), b"value".into())]);
}

#[test]
fn only_the_owner_can_read_it() {
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("new/state");
    for _ in ["made", "copied carelessly"] {
        drop(Store::open(&dir).unwrap());
        assert_eq!((mode(&dir), mode(&file(&dir))), (0o700, 0o600));
        for path in [&dir, &file(&dir)] {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
    fs::write(dir.join("someone else's"), "").unwrap();
    drop(Store::open(&dir).unwrap());
    assert_eq!((mode(&dir), mode(&file(&dir))), (0o755, 0o600));
}

#[test]
fn a_store_in_use_is_refused() {
    let dir = TempDir::new().unwrap();
    let first = Store::open(dir.path()).unwrap();
    let before = fs::read(file(dir.path())).unwrap();
    let refusal = Store::open(dir.path()).err().unwrap();
    assert!(refusal.to_string().contains("in use by another raddle"), "{refusal}");
    assert!(fs::read(file(dir.path())).unwrap() == before);
    drop(first);
    assert!(Store::open(dir.path()).is_ok());
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let refusal = read(b"raddle store 2\nwho knows what").await.unwrap_err();
    assert!(matches!(refusal, StoreError::Newer { found: 2, .. }), "{refusal}");
}

#[tokio::test]
async fn a_truncated_store_is_refused() {
    for bytes in sample().await.0 {
        let last_value = bytes.windows(12).rposition(|at| at == b"acknowledged").unwrap();
        for len in [0, 5, 15, 4096, 4100, 4500, 8192, 12288, last_value / 4096 * 4096, last_value] {
            let outcome = read(&bytes[..len]).await.map(|records| records.len());
            assert!(matches!(outcome, Err(StoreError::Damaged { .. })), "{len}: {outcome:?}");
        }
    }
}

#[tokio::test]
async fn a_flipped_byte_is_refused_or_harmless() {
    let (files, records) = sample().await;
    for mut bytes in files {
        let in_value = bytes.windows(12).rposition(|at| at == b"acknowledged").unwrap();
        let headers = (0..16).chain(4096..4096 + 320);
        let page_starts = (8192..bytes.len()).step_by(4096).filter(|&at| bytes[at] != 0);
        let in_pages: Vec<_> = page_starts.flat_map(|at| [at, at + 2, at + 9, at + 900]).collect();
        for at in headers.chain(in_pages).chain([in_value]) {
            bytes[at] ^= 0xff;
            match read(&bytes).await {
                Ok(found) => assert!(found == records && at != in_value, "byte {at} went unseen"),
                Err(error) => assert!(matches!(error, StoreError::Damaged { .. }), "{at}: {error}"),
            }
            bytes[at] ^= 0xff;
        }
    }
}
