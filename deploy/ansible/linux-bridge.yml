# Gives the ports of VLAN-aware Linux bridges the VLANs that Glacis publishes, and acknowledges them. The manual's
# private-networks.md explains the variables.
#
#   glacis network ports ams --json >ports.json
#   ansible-playbook -i ports.json -i switches.yml linux-bridge.yml
#
# GLACIS_URL and GLACIS_TOKEN must be set. A switch needs a shell, iproute2 and root (give --become), and no Python.
# Run one play at a time for a site.
- name: Set the VLANs of the machines' ports
  hosts: switches
  gather_facts: false
  vars:
    bridge: "{{ glacis_bridge | default('br0') }}"
    site: "{{ hostvars[groups.glacis_machines | first] }}"
    named_ports: "{{ glacis_ports | default({}) }}"
    machine_ports: "{{ dict(named_ports | map('string') | zip(named_ports.values()) | selectattr(0, 'in', groups.glacis_machines)) }}"
    trunks: "{{ glacis_trunks | default([]) }}"
    route: "{{ lookup('env', 'GLACIS_URL').split(',')[0].rstrip('/') }}/v1/sites/{{ site.glacis_site }}/switch-ports"
  module_defaults:
    ansible.builtin.uri:
      use_proxy: false
      headers:
        Authorization: "Bearer {{ lookup('env', 'GLACIS_TOKEN') }}"
  tasks:
    - name: Leave the other sites' switches alone
      ansible.builtin.meta: end_host
      when: glacis_switch_site != site.glacis_site

    - name: Ask Glacis for the ports as they should be now
      ansible.builtin.uri:
        url: "{{ route }}"
        ca_path: "{{ lookup('env', 'GLACIS_CA_FILE') | default(omit, true) }}"
      delegate_to: localhost
      run_once: true
      check_mode: false
      register: latest
      vars: &here
        ansible_connection: local
        ansible_become: false

    - name: Check that the inventory is not older than that
      ansible.builtin.assert:
        that: >-
          machine_ports | map('extract', hostvars, 'glacis_private') | list
          == machine_ports | map('extract', latest.json.glacis_machines.hosts, 'glacis_private') | list
        fail_msg: A port of this switch has changed since ports.json was saved. Save it again.
        quiet: true

    - name: Read the bridge
      ansible.builtin.raw: >-
        printf '{"bridge": %s, "ports": %s, "vlans": %s}' "$(ip -json -details link show dev {{ bridge | quote }})"
        "$(ip -json link show master {{ bridge | quote }})" "$(bridge -json vlan show)"
      register: read
      changed_when: false
      check_mode: false

    - name: Note what it has
      ansible.builtin.set_fact:
        now: "{{ read.stdout | from_json }}"

    - name: Check that the bridge keeps VLANs apart, and has each port once
      ansible.builtin.assert:
        that:
          - now.bridge[0].linkinfo.info_data.vlan_filtering == 1
          - named | difference(now.ports | map(attribute='ifname') | list) == []
          - named | unique | length == named | length
        quiet: true
      vars:
        named: "{{ machine_ports.values() | list + trunks }}"

    # A switch takes the tag of an untagged VLAN off, and the next one would believe a second tag under it.
    - name: Check that no trunk has an untagged VLAN
      ansible.builtin.assert:
        that: >-
          'Egress Untagged' not in now.vlans | selectattr('ifname', 'in', trunks) | map(attribute='vlans') | flatten
          | map(attribute='flags', default=[]) | flatten
        fail_msg: A trunk has an untagged VLAN, such as the default one. Remove it, as with `bridge vlan del vid 1 dev TRUNK`.
        quiet: true

    # All removals come first, so that no port is ever in two customers' networks.
    - name: Work out the changes
      ansible.builtin.set_fact:
        commands: >-
          {%- set span = site.glacis_private_vlans -%}
          {%- set private = range(span.first, span.last + 1) | list if span else [] -%}
          {%- set machines = dict(machine_ports.values() | zip(machine_ports)) -%}
          {%- set removals, additions = [], [] -%}
          {%- for port in now.ports | map(attribute='ifname') | list + [bridge] -%}
            {%- set has = now.vlans | selectattr('ifname', '==', port) | map(attribute='vlans') | flatten -%}
            {%- set machine = hostvars[machines[port]] if port in machines else {} -%}
            {%- set public = machine.get('glacis_vlan') -%}
            {%- set is_access = glacis_public_untagged | default(false) | bool -%}
            {%- set tagged = (private if port in trunks else machine.get('glacis_private', [])) + ([public] if public and not is_access else []) -%}
            {%- set ids = has | map(attribute='vlan') | list -%}
            {%- set device = 'dev ' ~ port ~ (' self' if port == bridge else '') -%}
            {%- for vlan in (ids if public else ids | intersect(private)) | difference(tagged + [public]) -%}
              {{- removals.append('vlan del vid %d %s' % (vlan, device)) or '' -}}
            {%- endfor -%}
            {%- set missing = tagged | difference(has | rejectattr('flags', 'defined') | map(attribute='vlan') | list) -%}
            {%- if port in trunks and missing | length > 1 -%}
              {{- additions.append('vlan add vid %d-%d %s' % (span.first, span.last, device)) or '' -}}
            {%- else -%}
              {%- for vlan in missing -%}
                {{- additions.append('vlan add vid %d %s' % (vlan, device)) or '' -}}
              {%- endfor -%}
            {%- endif -%}
            {%- if public and is_access and {'vlan': public, 'flags': ['PVID', 'Egress Untagged']} not in has -%}
              {{- additions.append('vlan add vid %d %s pvid untagged' % (public, device)) or '' -}}
            {%- endif -%}
          {%- endfor -%}
          {{ removals + additions }}

    - name: Apply them
      ansible.builtin.raw: printf '%s\n' {{ item | map('quote') | join(' ') }} | bridge -batch -
      loop: "{{ commands | batch(1000) | list }}"
      changed_when: true

    - name: Note the versions that this switch has now
      ansible.builtin.set_fact:
        glacis_applied: "{{ dict(machine_ports | zip(machine_ports | map('extract', hostvars, 'glacis_version'))) }}"

    - name: Acknowledge the ports
      ansible.builtin.uri:
        url: "{{ route }}/applied"
        ca_path: "{{ lookup('env', 'GLACIS_CA_FILE') | default(omit, true) }}"
        method: POST
        body_format: json
        body:
          ports: "{{ done | map(attribute='glacis_applied') | list | combine | dict2items | rejectattr('key', 'in', not_done) | items2dict }}"
      delegate_to: localhost
      run_once: true
      register: answer
      vars:
        <<: *here
        all_switches: "{{ groups.switches | map('extract', hostvars) | list }}"
        done: "{{ all_switches | selectattr('glacis_applied', 'defined') | list }}"
        # A machine that is on two switches waits for both.
        not_done: >-
          {{ all_switches | rejectattr('glacis_applied', 'defined') | map(attribute='glacis_ports', default={}) | map('list')
          | flatten | map('string') | list }}

    - name: Name the ports that still wait
      ansible.builtin.fail:
        msg: "These machines are on no switch that was reached, or have changed since the inventory was read: {{ answer.json.pending | join(', ') }}"
      run_once: true
      when: not ansible_check_mode and answer.json.pending | length > 0
