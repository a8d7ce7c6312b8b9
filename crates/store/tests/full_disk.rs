//! Alone in its process, since it limits the size of every file that the process writes.

use raddle_store::{Change, Store};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::test]
async fn a_batch_that_found_no_room_can_be_committed_again() {
    let _not_fatal = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let batch = |key: &str, size| [Change { key: key.to_owned(), value: Some(vec![7; size]) }];
    let mut store = Store::open(dir.path()).unwrap();
    store.commit(&batch("before", 10)).await.unwrap();

    let roomy = getrlimit(Resource::Fsize);
    for limit in [2 << 20, 8192, 0] {
        setrlimit(Resource::Fsize, Rlimit { current: Some(limit), ..roomy }).unwrap();
        let error = store.commit(&batch("large", 3 << 20)).await.unwrap_err();
        assert!(!error.is_fenced() && error.to_string().contains("Make room"), "{error}");
        assert!(Store::open(dir.path()).is_err(), "the lock is kept meanwhile");
    }
    setrlimit(Resource::Fsize, roomy).unwrap();
    store.commit(&batch("large", 3 << 20)).await.unwrap();
    drop(store);

    let records = Store::open(dir.path()).unwrap().load().await.unwrap();
    let sizes: Vec<_> = records.iter().map(|(key, value)| (key.as_str(), value.len())).collect();
    assert_eq!(sizes, [("before", 10), ("large", 3 << 20)]);
}
