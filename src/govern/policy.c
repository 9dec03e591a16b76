#include "govern/policy.h"

#include "base/text.h"
#include "crypto/digest.h"
#include "govern/policy_format.h"

#define DEFAULT_APPROVAL_LIFE_MS (INT64_C(24) * 3600 * 1000)
#define MAX_PEOPLE 4096

static const char *const default_levels[] = { "public",     "internal", "confidential",
                                              "restricted", "secret",   "top-secret",
                                              NULL };

static void person_free(void *data)
{
    Person *person = data;
    g_free(person->email);
    g_free(person->user);
    g_ptr_array_unref(person->keys);
    g_free(person);
}

/* policy_format.c has seen that each one parses. */
static GPtrArray *read_keys(const json_t *pems)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func((GDestroyNotify)key_free);
    for (size_t i = 0; i < json_array_size(pems); i++) {
        Key *key = key_parse_public(json_string_value(json_array_get(pems, i)), NULL);
        if (key)
            g_ptr_array_add(keys, key);
    }
    return keys;
}

static Person *read_person(const json_t *json)
{
    Person person = { .email = g_ascii_strdown(json_get_string(json, "email"), -1),
                      .user = g_strdup(json_get_string(json, "user")),
                      .approver = json_get_bool(json, "approver"),
                      .auditor = json_get_bool(json, "auditor"),
                      .keys = read_keys(json_object_get(json, "keys")) };
    return g_memdup2(&person, sizeof person);
}

static char **optional_list(const json_t *json, const char *key)
{
    return json_object_get(json, key) ? json_get_strings(json, key) : NULL;
}

static void read_approvals(Policy *policy, const json_t *json)
{
    const char *life = json_get_string(json, "valid_for");
    policy->approvals.escalating = json_get_integer(json, "escalating", 0);
    policy->approvals.destructive = json_get_integer(json, "destructive", 0);
    if (!life || !text_parse_duration("valid_for", life, &policy->approvals.valid_ms, NULL))
        policy->approvals.valid_ms = DEFAULT_APPROVAL_LIFE_MS;
}

/* Takes `json`. */
static Policy *policy_of(json_t *json)
{
    Policy *policy = g_atomic_rc_box_new0(Policy);
    policy->json = json;
    policy->serial = json_get_integer(json, "serial", 0);
    const char *root = json_get_string(json, "trust_root");
    policy->named_root = root ? key_parse_public(root, NULL) : NULL;

    const json_t *people = json_object_get(json, "people");
    policy->people = g_ptr_array_new_with_free_func(person_free);
    for (size_t i = 0; i < json_array_size(people); i++)
        g_ptr_array_add(policy->people, read_person(json_array_get(people, i)));
    policy->denied_signers = json_get_strings(json, "denied_signers");
    for (char **signer = policy->denied_signers; *signer; signer++)
        for (char *c = *signer; *c; c++)
            *c = g_ascii_tolower(*c);
    read_approvals(policy, json_object_get(json, "approvals"));

    policy->permitted_registries = optional_list(json, "permitted_registries");
    policy->permitted_egress = optional_list(json, "permitted_egress");
    policy->default_egress = json_get_string(json, "default_egress");
    policy->classifications = optional_list(json, "classifications");
    if (!policy->classifications)
        policy->classifications = g_strdupv((char **)default_levels);
    policy->kit_signers = read_keys(json_object_get(json, "kit_signers"));
    policy->require_sandbox = json_get_bool(json, "require_sandbox");
    policy->require_kvm = json_get_bool(json, "require_kvm");
    policy->require_fips = json_get_bool(json, "require_fips");
    policy->require_signed_kits = json_get_bool(json, "require_signed_kits");

    policy->approved_in_advance = json_object_get(json, "approved_in_advance");
    policy->evidence = json_object_get(json, "evidence");
    policy->audit = json_object_get(json, "audit");
    policy->tools = json_object_get(json, "tools");
    policy->rules = json_object_get(json, "rules");
    return policy;
}

Policy *policy_blank(void)
{
    return policy_of(json_object());
}

static bool check_unshared(GHashTable *seen, const char *what, const char *value,
                           const Person *person, GError **error)
{
    g_autofree char *entry = g_strconcat(what, " ", value, NULL);
    const Person *other = g_hash_table_lookup(seen, entry);
    if (other)
        return fail(error, "policy.invalid",
                    "the %s is listed for %s and again for %s\n"
                    "List each person once, or one could be counted as two.",
                    entry, other->email, person->email);
    g_hash_table_insert(seen, g_steal_pointer(&entry), (void *)person);
    return true;
}

static bool check_people(const Policy *policy, GError **error)
{
    if (policy->people->len > MAX_PEOPLE)
        return fail(error, "policy.invalid", "more than %d people are listed\nRemove some.",
                    MAX_PEOPLE);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (unsigned i = 0; i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        if (!check_unshared(seen, "email", person->email, person, error) ||
            (person->user && !check_unshared(seen, "user", person->user, person, error)))
            return false;
        for (unsigned k = 0; k < person->keys->len; k++)
            if (!check_unshared(seen, "key", key_id(person->keys->pdata[k]), person, error))
                return false;
        if (person->auditor && person->approver)
            return fail(error, "policy.invalid",
                        "%s is both an auditor and an approver, but an auditor can only read\n"
                        "Choose one.",
                        person->email);
    }
    return true;
}

Policy *policy_parse(const char *source, const char *text, GError **error)
{
    if (strlen(text) > POLICY_MAX_SIZE)
        return fail_null(error, "policy.invalid", "%s is over %d KiB\nShorten it.", source,
                         POLICY_MAX_SIZE >> 10);
    json_t *json = policy_format_read(source, text, error);
    if (!json)
        return NULL;
    g_autoptr(Policy) policy = policy_of(json);
    policy->installed = true;
    policy->text = g_strdup(text);
    policy->digest = digest_hex_of(text, strlen(text));
    if (check_people(policy, error))
        return g_steal_pointer(&policy);
    g_autofree char *safe_source = text_escape(source, -1);
    g_prefix_error(error, "%s: ", safe_source);
    return NULL;
}

Policy *policy_ref(Policy *policy)
{
    return g_atomic_rc_box_acquire(policy);
}

static void policy_clear(void *data)
{
    Policy *policy = data;
    g_free(policy->text);
    g_free(policy->digest);
    json_decref(policy->json);
    key_free(policy->root);
    json_decref(policy->signatures);
    key_free(policy->named_root);
    g_ptr_array_unref(policy->people);
    g_strfreev(policy->denied_signers);
    g_strfreev(policy->permitted_registries);
    g_strfreev(policy->permitted_egress);
    g_strfreev(policy->classifications);
    g_ptr_array_unref(policy->kit_signers);
}

void policy_unref(Policy *policy)
{
    if (policy)
        g_atomic_rc_box_release_full(policy, policy_clear);
}

const Person *policy_person(const Policy *policy, const char *email)
{
    for (unsigned i = 0; email && i < policy->people->len; i++) {
        const Person *person = g_ptr_array_index(policy->people, i);
        if (g_ascii_strcasecmp(person->email, email) == 0)
            return person;
    }
    return NULL;
}

static const Key *find_key(const Person *person, const char *id)
{
    for (unsigned i = 0; i < person->keys->len; i++)
        if (g_strcmp0(key_id(person->keys->pdata[i]), id) == 0)
            return person->keys->pdata[i];
    return NULL;
}

const Person *policy_person_with_key(const Policy *policy, const char *id)
{
    for (unsigned i = 0; i < policy->people->len; i++)
        if (find_key(policy->people->pdata[i], id))
            return policy->people->pdata[i];
    return NULL;
}

bool policy_denies_key(const Policy *policy, const char *id)
{
    const char *const *denied = (const char *const *)policy->denied_signers;
    const Person *holder = policy_person_with_key(policy, id);
    return (id && g_strv_contains(denied, id)) ||
           (holder && g_strv_contains(denied, holder->email));
}

const Person *policy_check_signer(const Policy *policy, const json_t *envelope, Purpose purpose,
                                  const void *payload, size_t size, GError **error)
{
    const char *id = envelope_claimed_signer(envelope);
    const Person *person = policy_person_with_key(policy, id);
    if (!person)
        return fail_null(error, "signer.denied",
                         "the key %.16s belongs to nobody whom the policy lists\n"
                         "Sign with a key from `people` in `kosa8 policy show`.",
                         id ? id : "that signed it");
    if (policy_denies_key(policy, id))
        return fail_null(error, "signer.denied",
                         "the policy denies signatures by %s with the key %.16s\n"
                         "Ask whoever keeps the policy.",
                         person->email, id);
    return envelope_verify(envelope, find_key(person, id), purpose, payload, size, error) ? person
                                                                                          : NULL;
}
