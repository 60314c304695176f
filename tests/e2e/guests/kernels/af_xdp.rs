//! The name server over AF_XDP, on the oldest kernel and a real driver.

use std::{net::UdpSocket, time::Duration};

use anyhow::Result;
use glacis_lab::{DOMAIN, Daemon, Driver::Virtio, Host, Kernel, Lab, in_guest, wait_until};
use hickory_proto::{
    op::{Message, Query},
    rr::RecordType,
};

#[test]
#[ignore = "needs root and GLACIS_TEST_GUESTS"]
fn it_answers_on_an_uplink_that_it_shares_with_the_filter() -> Result<()> {
    in_guest(Kernel::Linux6_1, [Virtio], |[cable]| {
        let (router, client) = (Host::new("router")?, Host::new("client")?);
        cable.plug(&router.link("up0"), &client.link("eth0"))?;
        for (link, address) in [(router.link("up0"), "192.0.2.53/24"), (client.link("eth0"), "192.0.2.1/24")]
        {
            link.add_address(address).and(link.set("up"))?;
        }
        router.link("cust0").cable(&router.link("switch"))?;
        let config = Lab::config(&format!("max_machines = 16\n{}", Lab::PORTS))
            .replace("[dns]", "[dns]\nxdp = ['up0']");
        let mut daemon = Daemon::new(&router, &config)?;
        daemon.start()?;
        let operator = daemon.operator(Lab::API)?;

        let socket = client.enter(|| Ok(UdpSocket::bind("0.0.0.0:0")?))?;
        socket.set_read_timeout(Some(Duration::from_secs(1))).and(socket.connect("192.0.2.53:53"))?;
        let mut query = Message::query();
        query.add_query(Query::query(format!("{DOMAIN}.").parse()?, RecordType::SOA));
        wait_until("an answer over AF_XDP", || {
            let (before, mut response) = (operator.metric("glacis_dns_xdp_responses_total")?, [0; 512]);
            let Ok(length) = socket.send(&query.to_vec()?).and_then(|_| socket.recv(&mut response)) else {
                return Ok(false);
            };
            Ok(Message::from_vec(&response[..length])?.answers.len() == 1
                && operator.metric("glacis_dns_xdp_responses_total")? > before)
        })
    })
}
