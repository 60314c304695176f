//! What the API can do to a follower.

use prometheus_client::{encoding::text::encode, registry::Registry};
use tempfile::tempdir;

use crate::rig::{Api, Map, Node, until};

#[tokio::test]
async fn changes_follow_one_snapshot_and_are_acknowledged() {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    api.put("a", "1");
    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    api.put("b", "2");
    api.delete("a");
    until(|| api.feed().acknowledged.is_some_and(|cursor| cursor.number == 3)).await;
    assert_eq!((node.map.keys().as_str(), api.feed().snapshots), ("b", 1));
    assert!(node.status.last_contact().is_some());

    let (mut registry, mut text) = (Registry::default(), String::new());
    node.status.register(&mut registry);
    encode(&mut text, &registry).unwrap();
    for line in ["feed_number 3", "feed_connected 1", "feed_saved 1", "feed_snapshots_total 1"] {
        assert!(text.lines().any(|found| found == line), "{line} in {text}");
    }
}

#[tokio::test]
async fn a_restart_serves_from_disk_and_resumes_when_the_api_is_back() {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    let node = Node::start(&api, dir.path());
    for key in ["a", "b", "c"] {
        api.put(key, "");
        node.caught_up().await;
    }
    node.stop().await;
    api.feed().down = true;
    api.delete("b");

    let node = Node::start(&api, dir.path());
    assert!(node.status.has_state() && node.status.last_contact().is_none());
    assert_eq!(node.map.keys(), "abc");
    assert_eq!(node.map.seen().commits, 1);
    until(|| api.feed().acknowledged.is_some()).await;
    api.feed().down = false;
    node.caught_up().await;
    assert_eq!((node.map.keys().as_str(), api.feed().snapshots), ("ac", 1));
}

#[tokio::test]
async fn a_restored_database_replaces_the_state() {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    api.put("a", "");
    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    api.restore();
    api.put("z", "");
    node.caught_up().await;
    node.stop().await;
    assert_eq!(Map::<false>::load(dir.path()).keys(), "z");
}

#[tokio::test]
async fn nothing_of_a_bad_batch_reaches_the_replica() {
    let begin =
        |format, cursor| format!(r#"{{"begin":{{"format":{format},"cursor":"{cursor}","snapshot":false}}}}"#);
    let (put, end) = (r#"{"put":["bad",""]}"#, r#"{"end":{"count":1}}"#);
    let bodies = [
        format!("{}\n{put}\n", begin(1, "0-1")),
        format!("{}\n{put}\n{put}\n{end}\n", begin(1, "0-1")),
        format!("{}\n{put}\n{{\"put\":7}}\n{{\"end\":{{\"count\":2}}}}\n", begin(1, "0-1")),
        format!("{}\n{put}\n{end}\n", begin(2, "0-1")),
        format!("{}\n{put}\n{end}\n", begin(1, "9-1")),
        format!("{}\n{put}\n{end}\n{put}\n", begin(1, "0-1")),
        "<html>a proxy's page</html>\n".to_owned(),
    ];
    let cases = bodies.map(|body| {
        tokio::spawn(async move {
            let (api, dir) = (Api::start().await, tempdir().unwrap());
            let node = Node::start(&api, dir.path());
            node.caught_up().await;
            api.feed().canned.push(body.clone());
            api.put("good", "");
            node.caught_up().await;
            assert_eq!(node.map.seen().ever_put, ["good"], "{body}");
        })
    });
    for case in cases {
        case.await.unwrap();
    }
}

#[tokio::test]
async fn a_refused_commit_is_followed_by_a_snapshot() {
    let (api, dir) = (Api::start().await, tempdir().unwrap());
    let node = Node::start(&api, dir.path());
    node.caught_up().await;
    node.map.seen().refusals = 1;
    api.put("a", "");
    node.caught_up().await;
    assert_eq!((node.map.keys().as_str(), api.feed().snapshots), ("a", 2));
}
