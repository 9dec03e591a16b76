/* call.h - one use of a tool, as the rules see it. No I/O. */
#pragma once

#include "crypto/digest.h"
#include "rules/set.h"

#define RULES_MAX_BODY_SIZE (1 << 20)
#define RULES_MAX_TOOL_LENGTH 256

typedef struct {
    char *tool; /* NULL if this layer has no say */
    json_t *arguments;
} RuleReading;

typedef struct {
    RuleReading as[LAYER_COUNT];
    char digest[DIGEST_HEX_LENGTH + 1]; /* of exactly what will be sent; a permit is for this */
} RuleCall;

/* A call that comes with its name, such as SERVER__TOOL. NULL arguments count as {}. */
RuleCall *rule_call_new(const char *tool, const json_t *arguments);
void rule_call_free(RuleCall *call);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RuleCall, rule_call_free)
/* How that layer names the call or, if it has no say, how the other does. */
const RuleReading *rule_call_reading(const RuleCall *call, RuleLayer layer);

typedef struct {
    const char *method;
    const char *host; /* in lower case, without a port or a final dot */
    uint16_t port;
    const char *target;           /* the path and query, as they will be sent */
    const char *content_type;     /* NULL if absent. Join repeated headers with ", ". */
    const char *content_encoding; /* likewise */
    Reader body;
} RuleRequest;

/* Names a request and gathers its arguments. Send the request unchanged, or not at all. Fails with
 * "rules.not_found" if it is none of the `tools`, "rules.too_large", or "rules.invalid" if it could
 * be read in two ways or not at all. */
RuleCall *rule_call_from_http(const RuleLayers *layers, const RuleRequest *request, GError **error);
/* The built-in rule to name for such a failure: "no-tool" or "unreadable". */
const char *rule_for_refusal(const GError *error);
/* For a front door that stops reading at RULES_MAX_BODY_SIZE. Returns false. */
bool rule_fail_too_large(GError **error);

/* Whether some frameworks let this header replace the method, path or host that was judged. A front
 * door removes such headers, or refuses the request. */
bool rule_header_overrides(const char *name);

/* The SHA-256 of these fields, each after its length as four big-endian bytes: "http", the method,
 * the host, the port in decimal, the target, the content type (or nothing), and the body. */
void rule_request_digest(const RuleRequest *request, char ret[static DIGEST_HEX_LENGTH + 1]);
