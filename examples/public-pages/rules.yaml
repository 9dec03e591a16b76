# A screenshot tool may be sent to public pages alone. Try it:
#   kosa8 rules test rules.yaml calls.jsonl
version: 1
rules:
  - {id: public-pages, effect: allow, tool: browser__screenshot, when: {/url: {url: public}}}
