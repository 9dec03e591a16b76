#include "govern/approval/record.h"

#include "base/text.h"
#include "crypto/digest.h"
#include "crypto/random.h"

#define VERSION 1
#define NONCE_SIZE 16

static const Field record_fields[] = {
    { "v", FIELD_INTEGER, true },        { "request", FIELD_STRING, true },
    { "requester", FIELD_OBJECT, true }, { "approvers", FIELD_ARRAY, true },
    { "disclosures", FIELD_STRINGS },    { 0 },
};
static const Field signer_fields[] = {
    { "public_key", FIELD_STRING, true },
    { "envelope", FIELD_OBJECT, true },
    { 0 },
};
static const Field request_fields[] = {
    { "v", FIELD_INTEGER, true },
    { "nonce", FIELD_STRING, true },
    { "host", FIELD_OBJECT, true },
    { "requester", FIELD_STRING, true },
    { "created", FIELD_STRING, true },
    { "expires", FIELD_STRING, true },
    { "reason", FIELD_STRING, true },
    { "steps", FIELD_ARRAY, true },
    { 0 },
};
static const Field host_fields[] = {
    { "id", FIELD_STRING, true },
    { "name", FIELD_STRING, true },
    { 0 },
};
static const Field step_fields[] = {
    { "route", FIELD_STRING, true },
    { "action", FIELD_STRING, true },
    { "class", FIELD_STRING, true },
    { "name", FIELD_STRING },
    { "item", FIELD_STRING },
    { "agent", FIELD_STRING },
    { "arguments", FIELD_OBJECT, true },
    { "bound", FIELD_ARRAY, true },
    { "effects", FIELD_ARRAY, true },
    { "disclosure", FIELD_STRING },
    { 0 },
};
static const Field bound_fields[] = {
    { "kind", FIELD_STRING, true },
    { "name", FIELD_STRING, true },
    { "identity", FIELD_STRING, true },
    { 0 },
};
static const Field effect_fields[] = {
    { "action", FIELD_STRING, true },
    { "class", FIELD_STRING, true },
    { "values", FIELD_STRINGS, true },
    { "text", FIELD_STRING, true },
    { 0 },
};

static bool check_each(const json_t *array, const Field *fields, GError **error)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_check_fields(json_array_get(array, i), fields, error))
            return false;
    return true;
}

static bool check_steps(const json_t *steps, GError **error)
{
    if (json_array_size(steps) < 1 || json_array_size(steps) > APPROVAL_MAX_STEPS)
        return fail(error, "approval.too_large", "a request covers from 1 to %d calls",
                    APPROVAL_MAX_STEPS);
    if (!check_each(steps, step_fields, error))
        return false;
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        if (!check_each(json_object_get(step, "bound"), bound_fields, error) ||
            !check_each(json_object_get(step, "effects"), effect_fields, error))
            return false;
    }
    return true;
}

static bool read_time(const json_t *request, const char *key, int64_t *ret, GError **error)
{
    const char *text = json_get_string(request, key);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    if (!time || !g_str_has_suffix(text, "Z"))
        return fail(error, "approval.damaged", "'%s' is not a time", key);
    *ret = g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time);
    return true;
}

static bool read_request(ApprovalRecord *record, GError **error)
{
    record->text = json_get_string(record->json, "request");
    size_t size = strlen(record->text);
    if (size > APPROVAL_MAX_REQUEST_SIZE)
        return fail(error, "approval.too_large", "a request is at most %d KiB",
                    APPROVAL_MAX_REQUEST_SIZE >> 10);
    record->id = digest_hex_of(record->text, size);
    const json_t *request = record->request = json_parse(record->text, size, error);
    if (!request || !json_check_fields(request, request_fields, error))
        return false;
    g_autofree char *canonical = json_canonical(request);
    if (json_get_integer(request, "v", 0) != VERSION || !g_str_equal(canonical, record->text))
        return fail(error, "approval.damaged", "it is not spelled as kosa8 spells it");
    return json_check_fields(json_object_get(request, "host"), host_fields, error) &&
           check_steps(json_object_get(request, "steps"), error) &&
           read_time(request, "created", &record->created, error) &&
           read_time(request, "expires", &record->expires, error);
}

static bool check_signer(const json_t *signer, Purpose purpose, const char *payload, GError **error)
{
    if (!json_check_fields(signer, signer_fields, error))
        return false;
    g_autoptr(Key) key = key_parse_public(json_get_string(signer, "public_key"), error);
    return key && envelope_verify(json_object_get(signer, "envelope"), key, purpose, payload,
                                  strlen(payload), error);
}

static bool check_signers(const ApprovalRecord *record, GError **error)
{
    const json_t *approvers = json_object_get(record->json, "approvers");
    if (json_array_size(approvers) > APPROVAL_MAX_APPROVERS)
        return fail(error, "approval.too_large", "it has over %d signatures",
                    APPROVAL_MAX_APPROVERS);
    if (!check_signer(json_object_get(record->json, "requester"), PURPOSE_REQUEST, record->text,
                      error))
        return false;
    for (size_t i = 0; i < json_array_size(approvers); i++)
        if (!check_signer(json_array_get(approvers, i), PURPOSE_APPROVAL, record->id, error))
            return false;
    return true;
}

ApprovalRecord *approval_record_parse(const json_t *json, GError **error)
{
    if (json_get_integer(json, "v", 0) > VERSION)
        return fail_null(error, "approval.incompatible",
                         "the request is in a later format\nUpgrade kosa8.");
    if (json_get_integer(json, "v", 0) != VERSION || !json_object_get(json, "request"))
        return fail_null(error, "approval.damaged",
                         "this is not a request for approval\n"
                         "Name the file that --request-approval wrote.");
    g_autoptr(ApprovalRecord) record = g_new0(ApprovalRecord, 1);
    record->json = json_deep_copy(json);
    g_autoptr(GError) fault = NULL;
    if (json_check_fields(json, record_fields, &fault) && read_request(record, &fault) &&
        check_signers(record, &fault))
        return g_steal_pointer(&record);
    g_autofree char *cause = error_cause(fault);
    if (error_is(fault, "approval.too_large"))
        return fail_null(error, "approval.too_large", "%s\nAsk for less at a time.", cause);
    return fail_null(error, "approval.damaged",
                     "the request is damaged: %s\nGet an unchanged copy, or ask again.", cause);
}

void approval_record_free(ApprovalRecord *record)
{
    if (!record)
        return;
    json_decref(record->json);
    json_decref(record->request);
    g_free(record->id);
    g_free(record);
}

static json_t *sign(const Key *key, Purpose purpose, const char *payload, GError **error)
{
    json_t *envelope = envelope_sign(key, purpose, payload, strlen(payload), error);
    g_autofree char *pem = key_public_pem(key);
    return envelope ? json_pack("{ss so}", "public_key", pem, "envelope", envelope) : NULL;
}

ApprovalRecord *approval_record_new(const ApprovalDraft *draft, const Key *key, GError **error)
{
    int64_t now = g_get_real_time();
    g_autofree char *nonce = random_hex(NONCE_SIZE);
    g_autofree char *created = text_format_time(now);
    g_autofree char *expires = text_format_time(now + draft->valid_ms * 1000);
    g_autoptr(json_t) request =
        json_pack("{si ss sO ss ss ss ss sO}", "v", VERSION, "nonce", nonce, "host", draft->host,
                  "requester", draft->requester, "created", created, "expires", expires, "reason",
                  draft->reason ? draft->reason : "", "steps", draft->steps);
    if (!request)
        return fail_null(error, "approval.invalid", "the reason is not UTF-8 text");
    g_autofree char *text = json_canonical(request);
    json_t *requester = sign(key, PURPOSE_REQUEST, text, error);
    if (!requester)
        return NULL;
    g_autoptr(json_t) json = json_pack("{si ss so s[]}", "v", VERSION, "request", text, "requester",
                                       requester, "approvers");
    if (json_array_size(draft->disclosures))
        json_object_set_new(json, "disclosures", json_deep_copy(draft->disclosures));
    return approval_record_parse(json, error);
}

json_t *approval_record_disclosure(const ApprovalRecord *record, const json_t *step)
{
    g_auto(GStrv) texts = json_get_strings(record->json, "disclosures");
    for (char **text = texts; *text; text++) {
        g_autofree char *digest = digest_hex_of(*text, strlen(*text));
        if (g_strcmp0(digest, json_get_string(step, "disclosure")) == 0)
            return json_parse(*text, strlen(*text), NULL);
    }
    return NULL;
}

const char *approval_signer_key(const json_t *signer)
{
    return envelope_claimed_signer(json_object_get(signer, "envelope"));
}

/* A key that has signed already keeps its first signature. */
static bool add_approver(ApprovalRecord *record, json_t *signer, GError **error)
{
    json_t *approvers = json_object_get(record->json, "approvers");
    for (size_t i = 0; i < json_array_size(approvers); i++)
        if (g_str_equal(approval_signer_key(json_array_get(approvers, i)),
                        approval_signer_key(signer)))
            return true;
    if (json_array_size(approvers) >= APPROVAL_MAX_APPROVERS)
        return fail(error, "approval.too_large",
                    "the request has %d signatures already\nSubmit it as it is.",
                    APPROVAL_MAX_APPROVERS);
    return json_array_append(approvers, signer) == 0;
}

bool approval_record_sign(ApprovalRecord *record, const Key *key, GError **error)
{
    if (g_str_equal(key_id(key), approval_signer_key(json_object_get(record->json, "requester"))))
        return fail(error, "approval.denied",
                    "this is the requester's key, and nobody may approve their own request\n"
                    "Give the file to an approver.");
    g_autoptr(json_t) signer = sign(key, PURPOSE_APPROVAL, record->id, error);
    return signer && add_approver(record, signer, error);
}

bool approval_record_merge(ApprovalRecord *record, const ApprovalRecord *copy, GError **error)
{
    if (!g_str_equal(record->id, copy->id))
        return fail(error, "approval.conflict",
                    "the files hold different requests\nSubmit each request by itself.");
    const json_t *approvers = json_object_get(copy->json, "approvers");
    for (size_t i = 0; i < json_array_size(approvers); i++)
        if (!add_approver(record, json_array_get(approvers, i), error))
            return false;
    return true;
}
