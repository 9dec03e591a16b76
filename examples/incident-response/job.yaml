# The job: read machines a, b and c, and isolate them in full.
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
