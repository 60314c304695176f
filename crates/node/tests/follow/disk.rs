//! What a disk can do to a follower.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use glacis_node::{Error, Follower, inspect};
use nix::{
    mount::{MsFlags, mount, umount},
    sched::{CloneFlags, unshare},
};
use tempfile::{TempDir, tempdir};

use crate::rig::{Api, FEED, Map, Node, until};

/// A directory with `a` in its snapshot, and `b` and `c` in its journal.
async fn saved() -> (Api, TempDir, PathBuf) {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    let node = Node::start(&api, dir.path());
    for key in ["a", "b", "c"] {
        api.put(key, "value");
        node.caught_up().await;
    }
    node.stop().await;
    let file = dir.path().join("state.jsonl");
    (api, dir, file)
}

#[tokio::test]
async fn a_file_cut_at_any_byte_is_stale_and_gives_whole_batches() {
    let (_api, dir, file) = saved().await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let whole = fs::read(&file).unwrap();
    let mut states: Vec<_> = (0..=whole.len())
        .map(|length| {
            fs::write(&file, &whole[..length]).unwrap();
            Map::<false>::load(dir.path()).keys() + "/" + &Map::<true>::load(dir.path()).keys()
        })
        .collect();
    states.dedup();
    assert_eq!(states, ["/", "/a", "/ab", "abc/abc"]);
}

#[tokio::test]
async fn no_flipped_bit_brings_back_an_earlier_state() {
    let (_api, dir, file) = saved().await;
    let whole = fs::read(&file).unwrap();
    for has_record in [true, false] {
        for (index, bit) in (whole.len() - 150..whole.len()).flat_map(|index| [(index, 1), (index, 0x20)]) {
            let mut damaged = whole.clone();
            damaged[index] ^= bit;
            fs::write(&file, damaged).unwrap();
            assert_eq!(Map::<false>::load(dir.path()).keys(), "", "byte {index}, record: {has_record}");
        }
        let _ = fs::remove_file(dir.path().join("applied"));
    }
    fs::write(&file, whole).unwrap();
    assert_eq!(Map::<false>::load(dir.path()).keys(), "abc");
}

#[tokio::test]
async fn the_journal_goes_on_after_an_interrupted_write() {
    let (api, dir, file) = saved().await;
    let record = fs::read(dir.path().join("applied")).unwrap();
    api.put("d", "value");
    let run = async || {
        let node = Node::start(&api, dir.path());
        node.caught_up().await;
        node.stop().await;
        fs::read(&file).unwrap()
    };
    let whole = run().await;
    fs::write(&file, [&whole[..whole.len() - 30], &[0; 4096]].concat()).unwrap();
    fs::write(dir.path().join("applied"), record).unwrap();
    assert_eq!(Map::<false>::load(dir.path()).keys(), "abc");
    assert_eq!((run().await, api.feed().snapshots), (whole, 1));
}

#[tokio::test]
async fn a_damaged_journal_is_used_only_by_a_replica_that_takes_stale_state() {
    let (api, dir, file) = saved().await;
    let text = fs::read_to_string(&file).unwrap();
    fs::write(&file, text.replace(r#"["b","value"]"#, r#"["b","valve"]"#)).unwrap();
    assert_eq!(Map::<false>::load(dir.path()).seen().commits, 0);
    assert_eq!(Map::<true>::load(dir.path()).keys(), "a");

    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).keys(), "abc");
}

#[tokio::test]
async fn a_copy_of_another_feed_is_not_used() {
    let (_api, dir, _) = saved().await;
    let follower = Follower::open(dir.path(), "/v1/feeds/other", Map::<true>::default()).unwrap();
    assert!(!follower.status().has_state());
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let dir = tempdir().unwrap();
    let (file, text) = (dir.path().join("state.jsonl"), "{\"format\":2,\"layout\":[]}\n");
    fs::write(&file, text).unwrap();
    assert!(matches!(inspect(dir.path()), Err(Error::NewerFormat { found: 2, .. })));
    let error = Follower::open(dir.path(), FEED, Map::<false>::default()).err().unwrap();
    assert!(error.to_string().contains("state.jsonl has format 2"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), text);
}

#[test]
fn a_directory_has_one_user() {
    let dir = tempdir().unwrap();
    let open = || Follower::open(dir.path(), FEED, Map::<false>::default());
    let first = open().unwrap();
    assert!(inspect(dir.path()).unwrap().in_use);
    assert!(matches!(open(), Err(Error::InUse { .. })));
    drop(first);
    assert!(open().is_ok());
}

#[tokio::test]
async fn a_long_journal_is_replaced_by_a_snapshot() {
    let (api, dir, file) = saved().await;
    let node = Node::start(&api, dir.path());
    for _ in 0..12 {
        api.put("d", &"x".repeat(100_000));
        node.caught_up().await;
    }
    until(|| fs::metadata(&file).unwrap().len() < 300_000).await;
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).keys(), "abcd");
    assert_eq!(api.feed().snapshots, 2);
}

fn fill(api: &Api) {
    for key in 0..30 {
        api.put(&format!("{key:02}"), &"x".repeat(100_000));
    }
}

#[tokio::test]
async fn large_batches_pass_through_the_disk() {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    fill(&api);
    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    fill(&api);
    node.caught_up().await;
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).seen().ever_put.len(), 60);
    assert!(!dir.path().join("incoming.jsonl").exists());
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_stops_no_change_and_is_mended() {
    // Only this thread, and those that it starts, see the mount.
    let (dir, none) = (tempdir().unwrap(), None::<&str>);
    unshare(CloneFlags::CLONE_NEWNS).unwrap();
    mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
    mount(none, dir.path(), Some("tmpfs"), MsFlags::empty(), Some("size=5m")).unwrap();
    let (api, ballast) = (Api::start().await, dir.path().join("ballast"));
    fs::write(&ballast, vec![0; 3_500_000]).unwrap();

    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    fill(&api);
    node.caught_up().await;
    assert_eq!((node.map.seen().pairs.len(), node.status.is_saved()), (30, false));
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).seen().commits, 0);
    assert_eq!(Map::<true>::load(dir.path()).seen().commits, 1);

    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    assert_eq!((node.map.seen().pairs.len(), node.status.is_saved()), (30, false));
    fs::remove_file(ballast).unwrap();
    // Ends the request that the API is holding.
    api.feed().down = true;
    until(|| api.feed().acknowledged.is_none()).await;
    api.feed().down = false;
    until(|| node.status.is_saved()).await;
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).seen().pairs.len(), 30);
    umount(dir.path()).unwrap();
}
