//! Backing up and restoring, within and between the two databases.

use std::collections::BTreeMap;

use glacis_control::{Control, RestoreOptions};
use glacis_store::{Configured, Contact, Feed, Location, Named, Store};
use glacis_wire::api::{
    blocklist::BlocklistAction,
    effect::RouterHealth,
    token::{NewToken, Role},
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};
use tempfile::TempDir;

use crate::{
    database::Backend,
    rig::{Rig, parse, policy},
};

both!(
    a_backup_moves_every_row_to_another_database_and_back,
    a_restore_under_a_running_store_starts_an_epoch_and_keeps_what_must_not_go_back,
    a_restore_keeps_the_blocklists_that_are_configured_now,
    a_bad_backup_changes_nothing,
    an_older_backup_is_migrated,
    a_restore_forgets_what_routers_reported,
    after_a_restore_every_switch_port_is_in_doubt,
    a_restore_puts_no_machine_back_into_its_former_customers_network,
    a_backup_from_before_conflicts_were_refused_restores_with_them,
    stored_ids_that_differ_only_in_case_are_kept_apart_and_reported,
);

pub(crate) async fn backup(location: &Location) -> String {
    let mut file = Vec::new();
    Store::backup(location, policy().for_store(), &mut file).await.unwrap();
    String::from_utf8(file).unwrap()
}

async fn restore(location: &Location, file: &str, replace: bool) -> Result<(), String> {
    let options = RestoreOptions { replace, latest: true, dry_run: false };
    Control::restore(location, policy(), file.as_bytes(), options)
        .await
        .map(drop)
        .map_err(|why| why.to_string())
}

/// The sorted rows of each table.
pub(crate) fn tables(file: &str) -> BTreeMap<String, Vec<String>> {
    let (mut tables, mut name) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for line in file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        name = line["table"]["name"].as_str().map_or(name, str::to_owned);
        tables.entry(name.clone()).or_default().extend(line.get("row").map(Value::to_string));
    }
    tables.remove("");
    tables.values_mut().for_each(|rows| rows.sort());
    tables
}

/// The lines, but for the last, with an end that fits them.
fn sealed(file: &str) -> String {
    let body = &file[..=file.trim_end().rfind('\n').unwrap()];
    format!("{body}{}\n", json!({"end": {"sha256": hex::encode(Sha256::digest(body))}}))
}

async fn serial(store: &Store) -> u64 {
    let lines = store.batch(Feed::Dns, None).await.unwrap().next_lines().await.unwrap().unwrap();
    let mut zones =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["put"]["zone"].take());
    zones.find(|zone| zone["name"] == "gpu.test").unwrap()["serial"].as_u64().unwrap()
}

async fn a_backup_moves_every_row_to_another_database_and_back(backend: Backend) {
    let (rig, folder) = (Rig::new(Backend::Sqlite).await, TempDir::new().unwrap());
    let lease = rig.lease("n1").await;
    // A backup neither waits for a change nor sees it.
    let mut unfinished = rig.change().await;
    unfinished.end_lease(&lease.id).await.unwrap();
    let first = backup(&rig.location).await;
    drop(unfinished);

    let sqlite = |name| Location::Sqlite(folder.path().join(name));
    let (there, back) = (backend.new_url().await.map_or(sqlite("there"), Location::Postgres), sqlite("back"));
    restore(&there, &first, false).await.unwrap();
    restore(&back, &backup(&there).await, false).await.unwrap();
    let (before, after) = (tables(&first), tables(&backup(&back).await));
    let changed: Vec<_> = before.keys().filter(|name| before[*name] != after[*name]).collect();
    assert_eq!(changed, ["addresses", "audit", "epochs", "feed", "head", "zones"]);
    for location in [there, back] {
        let store = Control::open(&location, policy()).await.unwrap();
        assert_eq!(store.read().await.unwrap().lease(&lease.id).await.unwrap(), lease);
    }

    let mut raw = SqliteConnectOptions::new().filename(folder.path().join("back")).connect().await.unwrap();
    let all = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'migrations' AND name NOT LIKE 'sqlite%' ORDER BY name";
    let all: Vec<String> = sqlx::query_scalar(all).fetch_all(&mut raw).await.unwrap();
    assert_eq!(all, Vec::from_iter(before.into_keys()), "a table is missing from backups");
}

async fn a_restore_under_a_running_store_starts_an_epoch_and_keeps_what_must_not_go_back(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (kept, mut change) = (rig.lease("n1").await, rig.change().await);
    let token = change.create_token(&NewToken::of(Role::Provisioner)).await.unwrap().details.id;
    change.commit().await.unwrap();
    let cursor = async || rig.control.read().await.unwrap().cursor().await.unwrap();
    let acknowledge = async |applied| {
        let contact = Contact { name: "r1", token_site: None, version: None, applied: Some(applied) };
        rig.control.acknowledge(Feed::Site("ams"), contact).await.unwrap();
    };
    acknowledge(cursor().await).await;
    let file = backup(&rig.location).await;

    let (lost, mut change) = (rig.lease("n2").await, rig.change().await);
    change.revoke_token(&token).await.unwrap();
    change.commit().await.unwrap();
    // Changes in quick succession take a serial ahead of the clock.
    for number in 0..30 {
        let mut change = rig.change().await;
        change
            .create_pool(&parse(json!({"site": "ams", "prefix": format!("198.18.{number}.0/29")})))
            .await
            .unwrap();
        change.commit().await.unwrap();
    }
    let (former, served) = (cursor().await, serial(&rig.control).await);

    let elsewhere = Rig::new(backend).await;
    restore(&elsewhere.location, &file, true).await.unwrap();
    assert!(serial(&elsewhere.control).await > served, "without the former database");
    assert!(restore(&rig.location, &file, false).await.unwrap_err().contains("--replace"));
    restore(&rig.location, &file, true).await.unwrap();
    assert!(serial(&rig.control).await > served);
    assert_ne!(cursor().await.epoch, former.epoch);

    let mut change = rig.change().await;
    assert_eq!(change.lease(&kept.id).await.unwrap(), kept);
    assert!(change.lease(&lost.id).await.unwrap().ended_at.is_some());
    assert!(change.token(&token).await.unwrap().revoked_at.is_some());
    let refusal = change.add_address(&kept.id, None).await.unwrap_err().to_string();
    assert!(refusal.contains("for a router to confirm"), "{refusal}");
    drop(change);
    acknowledge(cursor().await).await;
    rig.change().await.add_address(&kept.id, None).await.unwrap();
}

async fn a_restore_keeps_the_blocklists_that_are_configured_now(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let file = backup(&rig.location).await;
    let mut change = rig.change().await;
    let list = Configured { name: "newer".to_owned(), action: BlocklistAction::Hold, identity: 1 };
    change.configure_blocklists(&[list]).await.unwrap();
    change.commit().await.unwrap();

    restore(&rig.location, &file, true).await.unwrap();
    let mut change = rig.change().await;
    assert!(change.blocklist_health("newer").await.unwrap().is_some());
    let refusal = change.add_address(&lease.id, None).await.unwrap_err().to_string();
    assert!(refusal.contains("unchecked"), "{refusal}");
}

async fn a_bad_backup_changes_nothing(backend: Backend) {
    let rig = Rig::new(backend).await;
    let file = backup(&rig.location).await;
    rig.lease("n1").await;
    let before = tables(&backup(&rig.location).await);
    for (bad, words) in [
        (String::new(), "not from `glacis backup`"),
        ("SQLite format 3\0".to_owned(), "not from `glacis backup`"),
        (file[..file.len() / 2].to_owned(), "cut off"),
        (file[..=file.trim_end().rfind('\n').unwrap()].to_owned(), "cut off"),
        (file.replace("Amsterdam", "Rotterdam"), "checksum"),
        (file.repeat(2), "follows its end"),
        (sealed(&file.replace("\"NL\"", "7")), "does not fit"),
        (sealed(&file.replace("\"country\"", "\"land\"")), "sites is missing or has other columns"),
        (file.replacen("\"format\":1", "\"format\":2", 1), "format 2"),
        (file.replacen("\"migrations\":[", "\"migrations\":[999,", 1), "format 999"),
    ] {
        let message = restore(&rig.location, &bad, true).await.unwrap_err();
        assert!(message.contains(words), "{words}: {message}");
    }
    assert_eq!(tables(&backup(&rig.location).await), before);
}

async fn an_older_backup_is_migrated(backend: Backend) {
    let rig = Rig::new(backend).await;
    let mut lines =
        vec![json!({"glacis_backup": {"format": 1, "taken_at": "2026-01-01T00:00:00Z", "migrations": [1]}})];
    for table in include_str!("../../../store/migrations/01_core.sql").split("\nCREATE TABLE ").skip(1) {
        let definitions = table.lines().skip(1).take_while(|line| *line != ");");
        let words = definitions.filter_map(|line| line.split_whitespace().next());
        let columns: Vec<_> = words.filter(|word| word.starts_with(char::is_lowercase)).collect();
        let name = table.split(' ').next().unwrap();
        lines.push(json!({"table": {"name": name, "columns": columns}}));
        lines.extend((name == "customers").then(|| json!({"row": ["old", null, null, 0, null]})));
    }
    let file: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let newest = Store::inspect(&rig.location, policy().for_store()).await.unwrap();
    restore(&rig.location, &sealed(&(file + "end")), true).await.unwrap();
    assert_eq!(Store::inspect(&rig.location, policy().for_store()).await.unwrap(), newest);
    rig.control.read().await.unwrap().customer("old").await.unwrap();
}

async fn a_restore_forgets_what_routers_reported(backend: Backend) {
    let rig = Rig::new(backend).await;
    let jobs = json!({"ddos": "enforce", "smtp": "enforce", "source": "enforce"});
    let status =
        json!({"router": "r1", "mode": "enforce", "has_state": true, "jobs": jobs, "attachments": []});
    // A report does not wait for the change lock. SQLite has only one writer, so there it would.
    let unfinished = if backend == Backend::Postgres { Some(rig.change().await) } else { None };
    rig.control.record_status("ams", parse(status), jiff::Timestamp::now()).await.unwrap();
    drop(unfinished);
    let node =
        async || glacis_control::node(&mut rig.control.read().await.unwrap(), "filter:ams:r1").await.unwrap();
    assert_eq!(node().await.health, Some(RouterHealth::Reporting));

    restore(&rig.location, &backup(&rig.location).await, true).await.unwrap();
    let restored = node().await;
    assert_eq!((restored.health, restored.status), (Some(RouterHealth::Unknown), None));
}

async fn after_a_restore_every_switch_port_is_in_doubt(backend: Backend) {
    let rig = Rig::new(backend).await;
    let lease = rig.lease("n1").await;
    let mut change = rig.change().await;
    change.update_site("ams", &parse(json!({"private_vlans": {"first": 3000, "last": 3009}}))).await.unwrap();
    change.end_lease(&lease.id).await.unwrap();
    let before = glacis_control::switch_inventory(&mut change, "ams").await.unwrap().glacis_machines.hosts;
    change.commit().await.unwrap();
    restore(&rig.location, &backup(&rig.location).await, true).await.unwrap();

    let (mut change, new) = (rig.change().await, parse(json!({"site": "ams"})));
    let stale = parse(json!({"ports": {"n1": before["n1"].glacis_version}}));
    assert_eq!(change.acknowledge_ports("ams", &stale).await.unwrap().pending, ["n1"]);
    let refusal = change.start_lease(&parse(json!({"machine": "n1", "customer": "acme"}))).await.unwrap_err();
    assert!(refusal.to_string().contains("switch port"), "{refusal}");
    assert!(change.create_network("acme", &new).await.unwrap_err().to_string().contains("not acknowledged"));
    let now = glacis_control::switch_inventory(&mut change, "ams").await.unwrap().glacis_machines.hosts;
    change
        .acknowledge_ports("ams", &parse(json!({"ports": {"n1": now["n1"].glacis_version}})))
        .await
        .unwrap();
    assert_eq!(change.create_network("acme", &new).await.unwrap().vlan, 3000);
}

async fn a_restore_puts_no_machine_back_into_its_former_customers_network(backend: Backend) {
    let rig = Rig::new(backend).await;
    let (lease, spare) = (rig.lease("n1").await, rig.lease("n2").await);
    let mut change = rig.change().await;
    change.end_lease(&spare.id).await.unwrap();
    change.update_site("ams", &parse(json!({"private_vlans": {"first": 3000, "last": 3009}}))).await.unwrap();
    let network = change.create_network("acme", &parse(json!({"site": "ams"}))).await.unwrap();
    change.join_network(&network.id, &lease.id, &parse(json!({}))).await.unwrap();
    change.commit().await.unwrap();
    let file = backup(&rig.location).await;
    let mut change = rig.change().await;
    change.move_lease(&lease.id, &parse(json!({"machine": "n2"}))).await.unwrap();
    change.commit().await.unwrap();
    restore(&rig.location, &file, true).await.unwrap();

    let (mut change, sku) =
        (rig.change().await, glacis_model::catalogue::Catalogue::built_in().sku("1x-l40s").unwrap());
    change.create_machine(&parse(json!({"id": "n9", "site": "ams", "sku": sku.name})), sku).await.unwrap();
    let ports = glacis_control::switch_inventory(&mut change, "ams").await.unwrap().glacis_machines.hosts;
    assert!(
        ports.len() == 3 && ports.values().all(|port| port.glacis_pending && port.glacis_private.is_empty()),
        "{ports:?}"
    );
}

/// The backup without the tables and columns that the migrations after the sixth have added.
fn in_format_6(file: &str) -> String {
    let scripts = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../store/migrations"))
        .unwrap()
        .map(Result::unwrap);
    let later = scripts.filter(|script| script.file_name().to_str() >= Some("07"));
    let later: String = later.map(|script| std::fs::read_to_string(script.path()).unwrap()).collect();
    let (mut older, mut is_kept, mut width) = (String::new(), true, 0);
    for mut line in file.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        if let Some(header) = line.get_mut("glacis_backup") {
            header["migrations"] = json!([1, 2, 3, 4, 5, 6]);
        } else if let Some(table) = line.get_mut("table") {
            let name = table["name"].as_str().unwrap().to_owned();
            // These were dropped since. Each stood before the table that is named first.
            for (next, dropped, columns) in [
                ("rules", "webhook_queue", "event subject attempts due_at"),
                ("reporters", "records", "customer label address unit"),
                ("delegations", "texts", "customer label txt"),
            ] {
                let table =
                    json!({"table": {"name": dropped, "columns": Vec::from_iter(columns.split(' '))}});
                older.extend((name == next).then(|| format!("{table}\n")));
            }
            let columns = table["columns"].as_array_mut().unwrap();
            is_kept = !later.contains(&format!("CREATE TABLE {name} "));
            width = columns.len() - later.matches(&format!("ALTER TABLE {name} ADD COLUMN")).count();
            columns.truncate(width);
        } else if let Some(row) = line.get_mut("row") {
            row.as_array_mut().unwrap().truncate(width);
        } else {
            is_kept = true;
        }
        older.extend(is_kept.then(|| format!("{line}\n")));
    }
    older
}

async fn a_backup_from_before_conflicts_were_refused_restores_with_them(backend: Backend) {
    let rig = Rig::new(backend).await;
    let mac = |last: u8| parse(json!({"macs": [format!("02:00:5e:10:00:0{last}")]}));
    for (machine, last) in [("n1", 1), ("n2", 2)] {
        rig.lease(machine).await;
        let mut change = rig.change().await;
        change.update_machine(machine, &mac(last), None).await.unwrap();
        change.commit().await.unwrap();
    }
    let file = in_format_6(&backup(&rig.location).await);
    assert!(file.contains("10:00:02"));
    let file = file.replace("10:00:02", "10:00:01");
    restore(&rig.location, &sealed(&file), true).await.unwrap();

    let mut change = rig.change().await;
    let edited = change.update_machine("n2", &parse(json!({"vlan": 7})), None).await.unwrap();
    assert_eq!(edited.macs, change.machine("n1").await.unwrap().macs);
    change.update_machine("n2", &mac(2), None).await.unwrap();
    let refusal = change.update_machine("n2", &mac(1), None).await.unwrap_err().to_string();
    assert!(refusal.contains("machine n1"), "{refusal}");
}

async fn stored_ids_that_differ_only_in_case_are_kept_apart_and_reported(backend: Backend) {
    let (old, rig) = (Rig::new(backend).await, Rig::new(backend).await);
    let leases = [old.lease("gpu1").await, old.lease("gpu2").await];
    let file = in_format_6(&backup(&old.location).await).replace("gpu2", "GPU1");
    restore(&rig.location, &sealed(&file), true).await.unwrap();

    let mut db = rig.control.read().await.unwrap();
    assert_eq!(db.ids_alike().await.unwrap(), ["machines GPU1 and gpu1"]);
    for (id, lease) in ["gpu1", "GPU1"].into_iter().zip(leases) {
        let id = db.stored_id(Named::Machine, id).await.unwrap();
        assert_eq!(db.machine(&id).await.unwrap().lease, Some(lease.id));
    }
    assert_eq!(db.stored_id(Named::Machine, "Gpu1").await.unwrap(), "Gpu1");
}
