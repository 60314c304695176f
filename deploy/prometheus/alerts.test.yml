# For `promtool test rules`. In each case `a` is in trouble, and `b` is not.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="glacis-api", instance="a"}', values: 0+0x3}
      - {series: 'up{job="glacis-api", instance="b"}', values: 1+0x3}
    alert_rule_test:
      - alertname: GlacisDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: glacis-api, instance: a}
            exp_annotations: {summary: "glacis-api on a does not answer"}

  - interval: 1m
    input_series:
      - {series: 'glacis_dns_feed_has_state{instance="a"}', values: 0+0x3}
      - {series: 'glacis_dns_feed_has_state{instance="b"}', values: 1+0x3}
    alert_rule_test:
      - alertname: GlacisNoState
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a has no state, from the API or from its disk"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_feed_connected{instance="a"}', values: 0+0x6}
      - {series: 'glacis_filter_feed_connected{instance="b"}', values: 1+0x6}
    alert_rule_test:
      - alertname: GlacisCutOff
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot reach the API, and serves its last state"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_feed_saved{instance="a"}', values: 0+0x11}
      - {series: 'glacis_filter_feed_saved{instance="b"}', values: 1+0x11}
    alert_rule_test:
      - alertname: GlacisStateNotSaved
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a cannot write its state to disk"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_node_behind{node="a"}', values: 3+0x6}
      - {series: 'glacis_api_node_behind{node="b"}', values: 0+0x6}
    alert_rule_test:
      - alertname: GlacisNodeBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, node: a}
            exp_annotations: {summary: "a is behind the API"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_requests_total{instance="a", status="503"}', values: 0+5x12}
      - {series: 'glacis_api_requests_total{instance="b", status="503"}', values: 7+0x12}
    alert_rule_test:
      - alertname: GlacisApiErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The API on a is failing requests"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_pool_addresses{site="a", pool="203.0.113.0/24", state="free"}', values: 9+0x31}
      - {series: 'glacis_api_pool_addresses{site="b", pool="203.0.113.0/24", state="free"}', values: 200+0x31}
      - {series: 'glacis_api_pool_addresses{site="a", pool="2001:db8::/48", state="free"}', values: 65000+0x31}
    alert_rule_test:
      - alertname: GlacisAddressesLow
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, site: a}
            exp_annotations: {summary: "a has 9 free IPv4 addresses"}

  - interval: 1m
    input_series:
      - {series: 'glacis_dns_responses_total{instance="a", rcode="servfail"}', values: 0+5x12}
      - {series: 'glacis_dns_responses_total{instance="b", rcode="servfail"}', values: 7+0x12}
    alert_rule_test:
      - alertname: GlacisDnsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a answers SERVFAIL"}

  - interval: 1m
    input_series:
      - {series: 'glacis_dns_notifies_pending{instance="a"}', values: 2+0x16}
      - {series: 'glacis_dns_notifies_pending{instance="b"}', values: 0+0x16}
    alert_rule_test:
      - alertname: GlacisSecondaryBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "A secondary does not acknowledge the changes of a"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_unplaced{instance="a", kind="slot"}', values: 1+0x1}
      - {series: 'glacis_filter_unplaced{instance="b", kind="slot"}', values: 0+0x1}
    alert_rule_test:
      - alertname: GlacisFilterFull
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, kind: slot}
            exp_annotations: {summary: "The maps of a have no slot free, so traffic goes unfiltered"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_attacks_under_way{instance="a", direction="outbound"}', values: 1+0x1}
      - {series: 'glacis_filter_attacks_under_way{instance="b", direction="outbound"}', values: 0+0x1}
    alert_rule_test:
      - alertname: GlacisFloodFromMachine
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, direction: outbound}
            exp_annotations: {summary: "A machine behind a is flooding or scanning"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_attacks_under_way{instance="a", direction="inbound"}', values: 1+0x31}
      - {series: 'glacis_filter_attacks_under_way{instance="b", direction="inbound"}', values: 0+0x31}
    alert_rule_test:
      - alertname: GlacisLongFlood
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, direction: inbound}
            exp_annotations: {summary: "a has been mitigating floods for half an hour"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_webhook_waiting{instance="a"}', values: 4+0x16}
    alert_rule_test:
      - {alertname: GlacisWebhookStuck, eval_time: 14m, exp_alerts: []}
      - alertname: GlacisWebhookStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Events are waiting for the webhook"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_attached{instance="a", interface="bond0"}', values: 0+0x3}
      - {series: 'glacis_filter_attached{instance="b", interface="bond0"}', values: 1+0x3}
    alert_rule_test:
      - alertname: GlacisNotFiltering
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, interface: bond0}
            exp_annotations: {summary: "bond0 of a is not filtered"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_router_silent{node="a"}', values: 1+0x3}
      - {series: 'glacis_api_router_silent{node="b"}', values: 0+0x3}
    alert_rule_test:
      - alertname: GlacisRouterSilent
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, node: a}
            exp_annotations: {summary: "a does not report, so nobody knows whether it filters"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_routes{instance="a", state="failed"}', values: 2+0x3}
      - {series: 'glacis_filter_routes{instance="b", state="failed"}', values: 0+0x3}
    alert_rule_test:
      - alertname: GlacisRouteFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: failed}
            exp_annotations: {summary: "a has no route to 2 leased addresses"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_uplink_level{instance="a", uplink="bond0:10"}', values: 1+0x5 2}
      - {series: 'glacis_filter_uplink_level{instance="b", uplink="bond0:10"}', values: 0+0x5 1}
    alert_rule_test:
      - alertname: GlacisUplinkNearCapacity
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, uplink: "bond0:10"}
            exp_annotations: {summary: "The uplink bond0:10 of a is near its capacity"}
      - alertname: GlacisUplinkSaturated
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, uplink: "bond0:10"}
            exp_annotations: {summary: "The uplink bond0:10 of a is saturated"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_upstream_failing{instance="a", method="flowspec"}', values: 1+0x3}
      - {series: 'glacis_filter_upstream_failing{instance="b", method="flowspec"}', values: 0+0x3}
    alert_rule_test:
      - alertname: GlacisUpstreamFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, method: flowspec}
            exp_annotations: {summary: "a cannot use flowspec against a flood that fills an uplink"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_forwarding{instance="a", family="ipv6"}', values: 0+0x3}
      - {series: 'glacis_filter_forwarding{instance="b", family="ipv6"}', values: 1+0x3}
    alert_rule_test:
      - alertname: GlacisNotForwarding
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, family: ipv6}
            exp_annotations: {summary: "a keeps routes to machines, but does not forward ipv6"}

  - interval: 1m
    input_series:
      - {series: 'glacis_filter_flows_outgrown{instance="a"}', values: 0 2}
      - {series: 'glacis_filter_flows_outgrown{instance="b"}', values: 0 0}
    alert_rule_test:
      - alertname: GlacisFlowsOutgrown
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The flow tables of a have no room for some connections of 2 machines"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_blocklist_broken{instance="one", blocklist="a"}', values: 1+0x16}
      - {series: 'glacis_api_blocklist_broken{instance="two", blocklist="a"}', values: 0+0x16}
      - {series: 'glacis_api_blocklist_broken{instance="one", blocklist="b"}', values: 0+0x10 1+0x5}
    alert_rule_test:
      - alertname: GlacisBlocklistBroken
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, blocklist: a}
            exp_annotations: {summary: "The blocklist a is broken, so it holds and releases nothing"}

  - interval: 1m
    input_series:
      - {series: 'glacis_api_leased_listed{instance="one"}', values: 0+0x6 2+0x6}
      - {series: 'glacis_api_leased_listed{instance="two"}', values: 0+0x6 2+0x6}
    alert_rule_test:
      - alertname: GlacisLeasedAddressListed
        eval_time: 6m
        exp_alerts: []
      - alertname: GlacisLeasedAddressListed
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "2 leased addresses are on a blocklist"}

  # Paris is away for three minutes, which is not lasting loss.
  - interval: 1m
    input_series:
      - {series: 'glacis_filter_probes_total{from="ams", kind="city", target="london", family="4"}', values: 0+6x30}
      - {series: 'glacis_filter_probes_lost_total{from="ams", kind="city", target="london", family="4"}', values: 0+3x30}
      - {series: 'glacis_filter_probes_total{from="ams", kind="city", target="paris", family="4"}', values: 0+6x30}
      - {series: 'glacis_filter_probes_lost_total{from="ams", kind="city", target="paris", family="4"}', values: 0+0x5 6+6x2 18+0x21}
    alert_rule_test:
      - alertname: GlacisLatencyLoss
        eval_time: 14m
        exp_alerts: []
      - alertname: GlacisLatencyLoss
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, from: ams, kind: city, target: london, family: "4"}
            exp_annotations: {summary: "50% of the IPv4 probes from ams to london are lost"}
