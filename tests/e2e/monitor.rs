//! Monitor mode counts what it would drop, and drops nothing.

use anyhow::Result;
use glacis_lab::{Connection::Greeted, Greeter, Internet, Lab, Tenant};

use crate::smtp::syn;

#[test]
#[ignore = "needs root"]
fn a_monitoring_router_drops_nothing() -> Result<()> {
    let lab = Lab::with_filter(&format!("{}\nmode = \"monitor\"", Lab::PORTS))?;
    let Tenant { machine, lease, .. } = lab.tenant("acme")?;
    let _server = Greeter::new(&lab.internet.host, 25)?;
    let wire = lab.outbound_wire(&machine)?;
    for address in lease.addresses() {
        assert_eq!(machine.dial(address, 25)?, Greeted, "from {address}");
        assert!(wire.passes(&wire.ethernet.frame(&syn(Internet::facing(address), 80)))?);
        let flood = lab.reflect(address, 48)?;
        assert!(flood.passed > 10_000, "{flood:?}");
    }
    assert_eq!(lab.dropped()?, 0);
    Ok(())
}
