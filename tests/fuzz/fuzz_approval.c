/* A record that parses can be judged, and none passes under a policy that lists nobody. */
#include "govern/approval/quorum.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Signs the input as a request, since a mutated one would never get past its signature. */
static ApprovalRecord *wrap(const json_t *request)
{
    static Key *key;
    if (!key)
        key = key_generate(KEY_ED25519, NULL);
    g_autofree char *text = json_canonical(request), *pem = key_public_pem(key);
    g_autoptr(json_t) json = json_pack(
        "{si ss s{ss so} s[]}", "v", 1, "request", text, "requester", "public_key", pem, "envelope",
        envelope_sign(key, PURPOSE_REQUEST, text, strlen(text), NULL), "approvers");
    return approval_record_parse(json, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(json_t) json = json_parse(bytes, size, NULL);
    if (!json)
        return 0;
    g_autoptr(ApprovalRecord) record =
        json_object_get(json, "steps") ? wrap(json) : approval_record_parse(json, NULL);
    if (!record)
        return 0;
    g_autoptr(Policy) policy = policy_blank();
    if (quorum_for_steps(policy, json_object_get(record->request, "steps")) != 0 ||
        quorum_check(policy, record, NULL))
        g_error("the blank policy asked for an approval, or found one");
    return 0;
}
