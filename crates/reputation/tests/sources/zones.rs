use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use glacis_wire::api::blocklist::Outcome;
use hickory_resolver::proto::{
    op::{Message, MessageType},
    rr::{Record, RecordType},
};
use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::{outcome, source, unit};

/// The config of a list that answers 127.0.0.x, where `codes` gives x for an address's last octet, and the number of
/// questions that it has been asked.
async fn serve(codes: fn(u8) -> &'static [u8]) -> (Value, Arc<AtomicU64>) {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let config = json!({"zone": "bl.test", "resolver": socket.local_addr().unwrap(), "timeout": "5s"});
    let queries = Arc::new(AtomicU64::new(0));
    let counter = queries.clone();
    tokio::spawn(async move {
        let (mut buffer, mut seen) = ([0; 512], Vec::new());
        while let Ok((length, client)) = socket.recv_from(&mut buffer).await {
            let mut message = Message::from_vec(&buffer[..length]).unwrap();
            // On a busy machine the client repeats a question that it has not had an answer to yet.
            let question = (message.metadata.id, message.queries[0].clone());
            if !seen.contains(&question) {
                counter.fetch_add(1, Ordering::SeqCst);
                seen.push(question.clone());
            }
            message.metadata.message_type = MessageType::Response;
            let name = question.1.name;
            let octet = name.to_string().split('.').next().unwrap().parse().unwrap();
            for code in codes(octet).iter().filter(|_| question.1.query_type == RecordType::A) {
                message.answers.push(Record::from_rdata(
                    name.clone(),
                    30,
                    Ipv4Addr::new(127, 0, 0, *code).into(),
                ));
            }
            socket.send_to(&message.to_vec().unwrap(), client).await.unwrap();
        }
    });
    (config, queries)
}

#[tokio::test]
async fn a_trusted_answer_can_be_declared_harmless() {
    let (mut config, _) = serve(|octet| match octet {
        2 => &[2],
        7 => &[1],
        8 => &[1, 2],
        _ => &[],
    })
    .await;
    assert!(
        outcome(&source(&config, &Arc::default()), "192.0.2.7").await.unwrap_err().contains("harmless_codes")
    );
    config["harmless_codes"] = json!(["127.0.0.1"]);
    let list = source(&config, &Arc::default());
    assert_eq!(outcome(&list, "192.0.2.7").await, Ok(Outcome::Clean));
    assert_eq!(outcome(&list, "192.0.2.8").await, Ok(Outcome::Listed));

    // A list that refuses every query with the same code is still broken.
    config["resolver"] = serve(|_| &[1]).await.0["resolver"].take();
    assert!(outcome(&source(&config, &Arc::default()), "192.0.2.7").await.unwrap_err().contains("127.0.0.2"));
}

#[tokio::test]
async fn sweeps_leave_queries_for_deliveries_and_all_stay_within_the_limit() {
    let (mut config, queries) = serve(|octet| if octet % 2 == 0 { &[2] } else { &[] }).await;
    config["queries_per_day"] = 600.into();
    let (shared, day) = (Arc::default(), || jiff::Timestamp::now().as_second() / 86_400);
    let (replicas, first_day) = ([(); 2].map(|()| source(&config, &shared)), day());
    for replica in &replicas {
        while replica.sweep(&[unit("192.0.2.4"), unit("192.0.2.5")], None).await.is_ok() {}
        assert_eq!(replica.tend(None).await, Ok(None));
    }
    let swept = queries.load(Ordering::SeqCst);

    let (restarted, mut delivered) = (source(&config, &shared), 0);
    while outcome(&restarted, "192.0.2.5").await == Ok(Outcome::Clean) {
        delivered += 1;
    }
    let health = restarted.tend(None).await.map_err(|why| why.to_string());
    if day() == first_day {
        assert!((7..=482).contains(&swept) && delivered >= 20, "{swept} and {delivered}");
        assert!((570..=600).contains(&queries.load(Ordering::SeqCst)), "{queries:?}");
        assert_eq!(health, Err("its 600 queries_per_day are used up until midnight UTC".to_owned()));
    }
}
