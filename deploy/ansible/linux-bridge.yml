# Gives the ports of VLAN-aware Linux bridges the VLANs that Glacis publishes, and acknowledges them. The manual's
# private-networks.md explains the variables.
#
#   glacis network ports ams --json >ports.json
#   ansible-playbook -i ports.json -i switches.yml linux-bridge.yml
#
# GLACIS_URL and GLACIS_TOKEN must be set. A switch needs a shell and iproute2, and no Python. Run one play at a time
# for a site, or an older one could undo what a newer one has acknowledged.
- name: Set the VLANs of the machines' ports
  hosts: switches
  gather_facts: false
  vars:
    bridge: "{{ glacis_bridge | default('br0') }}"
    site: "{{ hostvars[groups.glacis_machines | first] }}"
    machine_ports: "{{ glacis_ports | dict2items | selectattr('key', 'in', groups.glacis_machines) | items2dict }}"
    trunks: "{{ glacis_trunks | default([]) }}"
  tasks:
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
  hosts: localhost
  gather_facts: false
  vars:
    site: "{{ hostvars[groups.glacis_machines | first].glacis_site }}"
    done: "{{ groups.switches | map('extract', hostvars) | selectattr('glacis_applied', 'defined') | list }}"
    # A machine that is on two switches waits for both.
    not_done: "{{ groups.switches | map('extract', hostvars) | rejectattr('glacis_applied', 'defined') | map(attribute='glacis_ports') | map('list') | flatten }}"
  tasks:
    - name: Tell Glacis
      ansible.builtin.uri:
        url: "{{ lookup('env', 'GLACIS_URL').split(',')[0].rstrip('/') }}/v1/sites/{{ site }}/switch-ports/applied"
        ca_path: "{{ lookup('env', 'GLACIS_CA_FILE') | default(omit, true) }}"
        use_proxy: false
        method: POST
        headers:
          Authorization: "Bearer {{ lookup('env', 'GLACIS_TOKEN') }}"
        body_format: json
        body:
          ports: "{{ done | map(attribute='glacis_applied') | list | combine | dict2items | rejectattr('key', 'in', not_done) | items2dict }}"
      register: answer

    - name: Name the ports that still wait
      ansible.builtin.fail:
        msg: "These machines are on no switch that was reached, or have changed since the inventory was read: {{ answer.json.pending | join(', ') }}"
      when: not ansible_check_mode and answer.json.pending | length > 0
