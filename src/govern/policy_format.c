#include "govern/policy_format.h"

#include "audit/settings.h"
#include "base/text.h"
#include "base/yaml.h"
#include "crypto/key.h"
#include "egress/route.h"
#include "govern/approval/advance.h"
#include "govern/caller.h"
#include "rules/set.h"

#define POLICY_VERSION 1
#define MAX_APPROVERS_NEEDED 16
#define INVALID "policy.invalid"

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == POLICY_VERSION ||
           fail(error, INVALID, "this kosa8 reads only version %d\nUpgrade kosa8, or correct it.",
                POLICY_VERSION);
}

static bool check_serial(const json_t *value, GError **error)
{
    return json_integer_value(value) >= 0 ||
           fail(error, INVALID, "the serial cannot be negative\nStart at 1.");
}

static bool is_email(const char *text)
{
    const char *at = strchr(text, '@');
    return at && at != text && at[1] && !strchr(at + 1, '@') &&
           strlen(text) < CALLER_NAME_CAPACITY && egress_is_word(text, "@.!#$%&'*+=?^_`{|}~-");
}

static bool check_email(const json_t *value, GError **error)
{
    return is_email(json_string_value(value)) ||
           fail(error, INVALID,
                "'%.80s' is not an email address\nWrite it in ASCII, as name@example.test.",
                json_string_value(value));
}

static bool check_user(const json_t *value, GError **error)
{
    return egress_is_word(json_string_value(value), "._-@$\\") ||
           fail(error, INVALID, "'%.80s' is not a login name or a user ID\nSee `id`.",
                json_string_value(value));
}

static bool check_key(const json_t *value, GError **error)
{
    g_autoptr(Key) key = key_parse_public(json_string_value(value), NULL);
    return key || fail(error, INVALID,
                       "this is not an Ed25519, P-256 or P-384 public key in PEM\n"
                       "Paste the whole .pub file, indented beneath a |.");
}

static bool check_signer(const json_t *value, GError **error)
{
    g_autofree char *text = g_ascii_strdown(json_string_value(value), -1);
    return is_email(text) || digest_is_hex(text) ||
           fail(error, INVALID,
                "'%.80s' is neither an email address nor a key's ID\n"
                "`kosa8 policy check --json` gives each key's ID.",
                json_string_value(value));
}

static bool check_count(const json_t *value, GError **error)
{
    json_int_t count = json_integer_value(value);
    return (count >= 0 && count <= MAX_APPROVERS_NEEDED) ||
           fail(error, INVALID, "the number of approvers must be 0 to %d\nCorrect it.",
                MAX_APPROVERS_NEEDED);
}

static bool check_duration(const json_t *value, GError **error)
{
    int64_t milliseconds;
    return text_parse_duration("the time", json_string_value(value), &milliseconds, error) &&
           (milliseconds > 0 || fail(error, INVALID, "the time cannot be zero\nWrite, say, 1h."));
}

static bool check_mode(const json_t *value, GError **error)
{
    static const char *const modes[] = { "deny", "any", "fakenet", NULL };
    return g_strv_contains(modes, json_string_value(value)) ||
           fail(error, INVALID, "'%.80s' is not an egress mode\nUse deny, any or fakenet.",
                json_string_value(value));
}

static bool check_egress(const json_t *value, GError **error)
{
    const char *text = json_string_value(value);
    EgressRule rule;
    if (text[0] == '@')
        return fail(error, INVALID,
                    "%.80s means other hosts on each machine\nName the registry's hosts.", text);
    return g_str_equal(text, "any") || egress_rule_parse(text, &rule, error);
}

static bool check_registry(const json_t *value, GError **error)
{
    return egress_is_word(json_string_value(value), "._-:/*") ||
           fail(error, INVALID, "'%.80s' is not a registry\nWrite HOST[:PORT][/PREFIX].",
                json_string_value(value));
}

static bool check_level(const json_t *value, GError **error)
{
    return text_check_name("classification level", json_string_value(value), error);
}

static bool check_levels(const json_t *levels, GError **error)
{
    for (size_t i = 0; i < json_array_size(levels); i++)
        for (size_t j = 0; j < i; j++)
            if (json_equal(json_array_get(levels, i), json_array_get(levels, j)))
                return fail(error, INVALID, "the level %s is listed twice\nKeep one of the two.",
                            json_string_value(json_array_get(levels, i)));
    return json_array_size(levels) > 0 ||
           fail(error, INVALID, "no level is listed\nList them, the lowest first.");
}

#define TEXTS(checker) SHAPE_LIST, (&(const YamlShape){ .type = SHAPE_TEXT, .check = (checker) })

static const YamlShape person_keys[] = {
    { "email", SHAPE_TEXT, .required = true, .check = check_email },
    { "user", SHAPE_TEXT, .check = check_user },
    { "approver", SHAPE_BOOLEAN },
    { "auditor", SHAPE_BOOLEAN },
    { "keys", TEXTS(check_key) },
    { 0 },
};

static const YamlShape approvals_keys[] = {
    { "escalating", SHAPE_INTEGER, .check = check_count },
    { "destructive", SHAPE_INTEGER, .check = check_count },
    { "valid_for", SHAPE_TEXT, .check = check_duration },
    { 0 },
};

static const YamlShape tools_keys[] = {
    { "allow", TEXTS(NULL) },
    { "ask", TEXTS(NULL) },
    { "deny", TEXTS(NULL) },
    { "scorer", SHAPE_BOOLEAN },
    { 0 },
};

static const YamlShape evidence_keys[] = {
    { "signers", TEXTS(check_email) },
    { "require_seals", SHAPE_BOOLEAN },
    { 0 },
};

static const YamlShape policy_keys[] = {
    { "version", SHAPE_INTEGER, .required = true, .check = check_version },
    { "serial", SHAPE_INTEGER, .required = true, .check = check_serial },
    { "trust_root", SHAPE_TEXT, .check = check_key },
    { "people", SHAPE_LIST, &(const YamlShape){ .type = SHAPE_RECORD, .inner = person_keys } },
    { "denied_signers", TEXTS(check_signer) },
    { "approvals", SHAPE_RECORD, approvals_keys },
    { "approved_in_advance", SHAPE_LIST, &advance_entry_shape },
    { "default_egress", SHAPE_TEXT, .check = check_mode },
    { "permitted_egress", TEXTS(check_egress) },
    { "permitted_registries", TEXTS(check_registry) },
    { "classifications", TEXTS(check_level), .check = check_levels },
    { "kit_signers", TEXTS(check_key) },
    { "audit", SHAPE_RECORD, audit_settings_fields, .check = audit_settings_check },
    { "tools", SHAPE_RECORD, tools_keys },
    { "rules", SHAPE_RECORD, rule_file_keys, .check = rule_set_check },
    { "evidence", SHAPE_RECORD, evidence_keys },
    { "require_encryption", SHAPE_BOOLEAN },
    { "require_sandbox", SHAPE_BOOLEAN },
    { "require_kvm", SHAPE_BOOLEAN },
    { "require_fips", SHAPE_BOOLEAN },
    { "require_signed_kits", SHAPE_BOOLEAN },
    { 0 },
};

json_t *policy_format_read(const char *source, const char *text, GError **error)
{
    static const YamlShape shape = { .type = SHAPE_RECORD, .inner = policy_keys };
    return yaml_read(source, text, &shape, INVALID, error);
}
