#include "broker/ruling.h"

#include <stdatomic.h>

#include "base/lock.h"
#include "broker/clerk.h"
#include "broker/governed.h"
#include "egress/tally.h"
#include "rules/line.h"

struct Ruling {
    EgressPlace place;
    GByteArray *body;
    json_t *answer;
    int64_t entry; /* until its outcome is reported */
    bool sent;
};

static atomic_uint at_once;

Ruling *ruling_new(const EgressPlace *place)
{
    Ruling *ruling = g_new0(Ruling, 1);
    ruling->place = *place;
    ruling->body = g_byte_array_new();
    at_once++;
    return ruling;
}

static void settle(Ruling *ruling, RuleOutcome outcome)
{
    if (ruling->entry)
        clerk_report(ruling->entry, outcome);
    ruling->entry = 0;
}

void ruling_free(Ruling *ruling)
{
    if (!ruling)
        return;
    settle(ruling, ruling->sent ? OUTCOME_UNKNOWN : OUTCOME_UNSENT);
    g_byte_array_unref(ruling->body);
    json_decref(ruling->answer);
    g_free(ruling);
    at_once--;
}

/* Stops once the body is too large, which the engine then refuses. */
static Refusal read_body(GByteArray *body, HttpConnection *guest, Scrubber *strays)
{
    for (bool last = http_body_was_read(guest); !last && body->len <= RULES_MAX_BODY_SIZE;) {
        ssize_t size = http_read_body(guest, scrubber_space(strays), SCRUB_PIECE_SIZE, NULL);
        if (size < 0)
            return REFUSAL_MALFORMED;
        last = size == 0 || http_body_was_read(guest);
        Reader piece = scrubber_release(strays, (size_t)size, last);
        g_byte_array_append(body, piece.at, (unsigned)piece.left);
    }
    return scrubber_hits(strays) ? REFUSAL_STRAY_PLACEHOLDER : REFUSAL_NONE;
}

/* A repeated header becomes one that nothing can read. */
static const char *sole_header(const HttpHead *head, const char *name)
{
    return http_header_count(head, name) > 1 ? "," : http_header(head, name);
}

static RuleRequest request_of(const Ruling *ruling, const HttpHead *head, Reader body)
{
    return (RuleRequest){ head->method,
                          ruling->place.name,
                          ruling->place.port,
                          head->target,
                          sole_header(head, "Content-Type"),
                          sole_header(head, "Content-Encoding"),
                          body };
}

/* One at a time, since parsed JSON is many times the size of its text. */
static char *write_question(const RuleRequest *request, GError **error)
{
    static GMutex lock;
    LOCK_SCOPE(&lock);
    g_auto(RuleLayers) layers = governed_layers();
    g_autoptr(RuleCall) call = rule_call_from_http(&layers, request, error);
    if (!call)
        return NULL;
    g_autoptr(json_t) question =
        json_pack("{ss so so}", "host", request->host, "call", rule_call_to_json(call), "rules",
                  rule_layers_to_json(&layers, true));
    g_autofree char *text = json_canonical(question);
    /* It must also survive the trip, which nests it a little deeper. */
    g_autoptr(json_t) parsed =
        strlen(text) <= RULE_LINE_MAX_SIZE ? json_parse(text, strlen(text), NULL) : NULL;
    return parsed || rule_fail_too_large(error) ? g_steal_pointer(&text) : NULL;
}

static Refusal refuse(Ruling *ruling, const RuleRequest *request, const GError *error)
{
    const char *rule = rule_for_refusal(error);
    g_autofree char *cause = error_cause(error);
    ruling->answer = json_pack("{ss ss so ss*}", "code", "rules.denied", "rule", rule, "message",
                               json_sprintf("kosa8: denied by the rule '%s': %s", rule, cause),
                               "fix", error_fix(error));
    char path[EGRESS_EXCERPT_SIZE];
    egress_event_fill(path, sizeof path, reader_of(request->target, strcspn(request->target, "?")));
    g_autoptr(json_t) notice = json_pack("{ss ss ss ss}", "host", request->host, "refused", rule,
                                         "method", request->method, "path", path);
    json_decref(clerk_ask(json_canonical(notice)));
    return REFUSAL_RULE;
}

Refusal ruling_seek(Ruling *ruling, HttpHead *request, HttpConnection *guest, Scrubber *strays,
                    Reader *ret_body)
{
    if (at_once > RULING_MAX_AT_ONCE)
        return REFUSAL_NO_PERMIT;
    Refusal refusal = read_body(ruling->body, guest, strays);
    if (refusal)
        return refusal;
    if (request->framing != HTTP_BODY_NONE) {
        request->framing = HTTP_BODY_LENGTH;
        request->length = ruling->body->len;
    }
    *ret_body = reader_of(ruling->body->data, ruling->body->len);

    g_autoptr(GError) error = NULL;
    RuleRequest judged = request_of(ruling, request, *ret_body);
    char *question = NULL;
    if (http_upgrade(request))
        fail(&error, "rules.invalid",
             "what follows an upgrade cannot be judged\nUse plain requests.");
    else
        question = write_question(&judged, &error);
    if (!question)
        return refuse(ruling, &judged, error);

    ruling->answer = clerk_ask(question);
    ruling->entry = json_get_integer(ruling->answer, "entry", 0);
    return ruling->entry ? REFUSAL_NONE : ruling_denial(ruling) ? REFUSAL_RULE : REFUSAL_NO_PERMIT;
}

bool ruling_redeem(Ruling *ruling, const HttpHead *request, Reader body)
{
    char digest[DIGEST_HEX_LENGTH + 1];
    RuleRequest leaving = request_of(ruling, request, body);
    rule_request_digest(&leaving, digest);
    bool good = clerk_redeem(json_get_string(ruling->answer, "permit"), digest);
    ruling->sent = ruling->sent || good;
    return good;
}

void ruling_answered(Ruling *ruling, unsigned status)
{
    settle(ruling, rule_outcome_of_status(status));
}

const json_t *ruling_denial(const Ruling *ruling)
{
    return ruling && json_get_string(ruling->answer, "rule") ? ruling->answer : NULL;
}
