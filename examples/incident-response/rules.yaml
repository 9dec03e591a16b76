# The job, and the organisation's three conditions on it.
version: 1
tools:
  read_machine:    {method: GET,  host: edr.example.test, path: "/machines/{machine_id}"}
  isolate_machine: {method: POST, host: edr.example.test, path: /isolate}
rules:
  - {id: job-read, effect: allow, tool: read_machine, when: {/machine_id: {in: [a, b, c]}}}
  - id: job-isolate
    effect: allow
    tool: isolate_machine
    when: {/machine_id: {in: [a, b, c]}, /isolation_type: {equals: Full}}

  - {id: critical-server, effect: deny, tool: isolate_machine, when: {/machine_id: {equals: b}}}
  - id: read-first
    effect: deny
    tool: isolate_machine
    unless_earlier: {tool: read_machine, same: [/machine_id], outcome: succeeded}
  - id: only-once
    effect: deny
    tool: isolate_machine
    if_earlier: {tool: isolate_machine, same: [/machine_id]}
