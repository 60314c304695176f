# The scrape jobs' names must begin with "glacis".
groups:
  - name: glacis
    rules:
      - alert: GlacisDown
        expr: up{job=~"glacis.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.instance }} does not answer"

      - alert: GlacisNoState
        expr: glacis_filter_feed_has_state == 0 or glacis_dns_feed_has_state == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no state, from the API or from its disk"

      - alert: GlacisCutOff
        expr: glacis_filter_feed_connected == 0 or glacis_dns_feed_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the API, and serves its last state"

      - alert: GlacisStateNotSaved
        expr: glacis_filter_feed_saved == 0 or glacis_dns_feed_saved == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state to disk"

      - alert: GlacisNodeBehind
        expr: min by (node) (glacis_api_node_behind) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is behind the API"

      - alert: GlacisApiErrors
        expr: sum by (instance) (rate(glacis_api_requests_total{status=~"5.."}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The API on {{ $labels.instance }} is failing requests"

      - alert: GlacisAddressesLow
        expr: >
          sum by (site) (max by (site, pool) (glacis_api_pool_addresses{state="free", pool!~".*:.*"})) < 16
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has {{ $value }} free IPv4 addresses"

      - alert: GlacisDnsFailing
        expr: sum by (instance) (rate(glacis_dns_responses_total{rcode="servfail"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers SERVFAIL"

      - alert: GlacisSecondaryBehind
        expr: glacis_dns_notifies_pending > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A secondary does not acknowledge the changes of {{ $labels.instance }}"

      - alert: GlacisNotFiltering
        expr: glacis_filter_attached == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} of {{ $labels.instance }} is not filtered"

      - alert: GlacisRouterSilent
        expr: min by (node) (glacis_api_router_silent) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} does not report, so nobody knows whether it filters"

      - alert: GlacisRouteFailed
        expr: glacis_filter_routes{state="failed"} > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no route to {{ $value }} leased addresses"

      - alert: GlacisNotForwarding
        expr: glacis_filter_forwarding == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps routes to machines, but does not forward {{ $labels.family }}"

      - alert: GlacisFilterFull
        expr: glacis_filter_unplaced > 0
        labels: {severity: critical}
        annotations:
          summary: "The maps of {{ $labels.instance }} have no {{ $labels.kind }} free, so traffic goes unfiltered"

      - alert: GlacisFlowsOutgrown
        expr: glacis_filter_flows_outgrown > 0
        labels: {severity: warning}
        annotations:
          summary: "The flow tables of {{ $labels.instance }} have no room for some connections of {{ $value }} machines"

      - alert: GlacisFloodFromMachine
        expr: glacis_filter_attacks_under_way{direction="outbound"} > 0
        labels: {severity: critical}
        annotations:
          summary: "A machine behind {{ $labels.instance }} is flooding or scanning"

      - alert: GlacisLongFlood
        expr: glacis_filter_attacks_under_way{direction="inbound"} > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has been mitigating floods for half an hour"

      - alert: GlacisUplinkNearCapacity
        expr: glacis_filter_uplink_level >= 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The uplink {{ $labels.uplink }} of {{ $labels.instance }} is near its capacity"

      - alert: GlacisUplinkSaturated
        expr: glacis_filter_uplink_level == 2
        labels: {severity: critical}
        annotations:
          summary: "The uplink {{ $labels.uplink }} of {{ $labels.instance }} is saturated"

      - alert: GlacisUpstreamFailing
        expr: glacis_filter_upstream_failing > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.method }} against a flood that fills an uplink"

      - alert: GlacisWebhookStuck
        expr: max(glacis_api_webhook_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events are waiting for the webhook"

      - alert: GlacisBlocklistBroken
        expr: max by (blocklist) (glacis_api_blocklist_broken) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The blocklist {{ $labels.blocklist }} is broken, so it holds and releases nothing"

      - alert: GlacisLeasedAddressListed
        expr: max(glacis_api_leased_listed) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} leased addresses are on a blocklist"

      - alert: GlacisLatencyLoss
        expr: >-
          sum by (from, kind, target, family) (rate(glacis_filter_probes_lost_total[5m]))
          / sum by (from, kind, target, family) (rate(glacis_filter_probes_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the IPv{{ $labels.family }} probes from {{ $labels.from }} to {{ $labels.target }} are lost"
