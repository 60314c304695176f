//! The tables `[filter.flowspec]` and `[filter.divert]`, and the checks of all that the config says of the uplinks.

use std::{net::SocketAddr, ops::RangeInclusive, path::Path};

use serde::Deserialize;

use crate::{config::Config, error::Error, interface::Uplink};

const GBPS: RangeInclusive<f64> = 0.001..=100_000.0;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FlowSpecConfig {
    /// Where BIRD listens for this daemon's BGP session.
    pub bird: SocketAddr,
    /// Carriers take only so many routes, and some end the session at one more.
    #[serde(default = "number::<10>")]
    pub max_routes: u32,
    #[serde(default = "number::<300>")]
    pub hold_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DivertConfig {
    /// A program and its first arguments.
    pub command: Vec<String>,
    #[serde(default = "number::<30>")]
    pub timeout_seconds: u32,
    /// How long an uplink must stay saturated first, which gives FlowSpec its chance.
    #[serde(default = "number::<15>")]
    pub after_seconds: u32,
    #[serde(default = "number::<900>")]
    pub hold_seconds: u32,
}

pub(crate) fn number<const N: u32>() -> u32 {
    N
}

pub(crate) fn validate(config: &Config) -> Result<(), Error> {
    let refuse = |problem: String| Err(Error::Config(problem));
    let names = Vec::from_iter(config.uplink_list()?.iter().map(Uplink::to_string));
    for (name, gbps) in &config.uplink_gbps {
        if !names.contains(name) {
            return refuse(format!(
                "uplink_gbps names {name:?}, which is not one of the uplinks; name a whole interface as in eth0, and \
                 one VLAN as in bond0:10"
            ));
        } else if !GBPS.contains(gbps) {
            return refuse(format!("uplink_gbps takes {} to {} for {name}", GBPS.start(), GBPS.end()));
        }
    }
    let mut numbers = vec![
        ("uplink_saturated_percent", config.uplink_saturated_percent, 10..=100),
        ("uplink_near_percent", config.uplink_near_percent, 10..=config.uplink_saturated_percent),
    ];
    if let Some(flowspec) = &config.flowspec {
        if !flowspec.bird.ip().is_loopback() || flowspec.bird.port() == 0 {
            return refuse(
                "flowspec.bird takes a loopback address and a port, as in 127.0.0.1:1179".to_owned(),
            );
        }
        numbers.push(("flowspec.max_routes", flowspec.max_routes, 1..=200));
        numbers.push(("flowspec.hold_seconds", flowspec.hold_seconds, 1..=86_400));
    }
    if let Some(divert) = &config.divert {
        if divert.command.first().is_none_or(|program| !Path::new(program).is_absolute()) {
            return refuse(
                "divert.command takes a program's absolute path, and then its arguments".to_owned(),
            );
        }
        numbers.push(("divert.timeout_seconds", divert.timeout_seconds, 1..=600));
        numbers.push(("divert.after_seconds", divert.after_seconds, 0..=3600));
        numbers.push(("divert.hold_seconds", divert.hold_seconds, 1..=86_400));
    }
    match numbers.into_iter().find(|(_, value, range)| !range.contains(value)) {
        Some((key, _, range)) => refuse(format!("{key} takes {} to {}", range.start(), range.end())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn mistakes_are_named() {
        let check = |mut keys: Value| {
            (keys["site"], keys["uplinks"]) = (json!("ams"), json!(["eth0", "bond0:10-11"]));
            serde_json::from_value::<Config>(keys).unwrap().validate().map_err(|error| error.to_string())
        };
        assert_eq!(check(json!({"uplink_gbps": {"eth0": 100, "bond0:11": 0.5}})), Ok(()));
        for (keys, words) in [
            (json!({"uplink_gbps": {"bond0": 100}}), "\"bond0\", which is not one of the uplinks"),
            (json!({"uplink_gbps": {"eth0": 0}}), "takes 0.001 to 100000 for eth0"),
            (json!({"uplink_near_percent": 95}), "uplink_near_percent takes 10 to 90"),
            (json!({"flowspec": {"bird": "192.0.2.1:179"}}), "a loopback address"),
            (json!({"flowspec": {"bird": "[::1]:179", "max_routes": 0}}), "max_routes takes 1 to 200"),
            (json!({"divert": {"command": []}}), "absolute path"),
            (json!({"divert": {"command": ["divert now"]}}), "absolute path"),
        ] {
            let error = check(keys).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
