/* line.h - what a broker and the daemon say about calls, over a SOCK_STREAM pair of their own.
 *
 * A message is a 4-byte length and a JSON object. The daemon begins with {"key"}, for permits, in
 * hex. After that the broker asks, and the daemon answers each in turn:
 *
 *   {"host", "call", "rules"}       {"entry", "permit"} or {"rule", "code", "message", "fix"}
 *   {"host", "refused": RULE, ...}  {}
 *   {"entry", "outcome"}            {}
 */
#pragma once

#include "rules/call.h"

/* Arguments can grow as they are written again, and each layer has its own. */
#define RULE_LINE_MAX_SIZE (8 * RULES_MAX_BODY_SIZE)

/* Both block. After a failure the line is of no further use. */
MUST_USE bool rule_line_send(int line, const char *json);
json_t *rule_line_receive(int line);

json_t *rule_call_to_json(const RuleCall *call);
/* NULL if it is malformed. */
RuleCall *rule_call_from_json(const json_t *json);

/* Each layer's document, or with `digests` its digest, or null; as an array. */
json_t *rule_layers_to_json(const RuleLayers *layers, bool digests);
/* From documents. NULL counts as no rules. Clear *ret either way. */
MUST_USE bool rule_layers_from_json(const json_t *json, RuleLayers *ret);
