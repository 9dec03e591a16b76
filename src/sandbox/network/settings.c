#include "sandbox/network/settings.h"

#include "crypto/random.h"
#include "egress/authority.h"
#include "egress/cover.h"
#include "sandbox/network.h"

#define PLACEHOLDER_RANDOM_BYTES 24

/* The keys in which the CLI describes the host. A later value replaces an earlier one. */
static const char *const host_keys[] = { "apt_sources", "ca_certificates", "proxy" };

static json_t *sealed_settings(void)
{
    return json_pack("{s:i, s:s, s:[], s:[], s:[], s:{}}", "version", EGRESS_SETTINGS_VERSION,
                     "egress", "deny", "allow", "downloads", "routes", "environment");
}

static void copy_key(json_t *to, const json_t *from, const char *key)
{
    const json_t *value = json_object_get(from, key);
    if (value && !json_is_null(value))
        json_object_set_new(to, key, json_deep_copy(value));
}

static void remove_rule(json_t *rules, const char *text)
{
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (g_str_equal(json_string_value(json_array_get(rules, i)), text))
            json_array_remove(rules, i);
}

static bool add_rules(json_t *settings, const json_t *change, const char *key, GError **error)
{
    json_t *rules = json_object_get(settings, key);
    g_auto(GStrv) added = json_get_strings(change, key);
    for (char **text = added; *text; text++) {
        EgressRule rule;
        if (!egress_rule_parse(*text, &rule, error))
            return false;
        remove_rule(rules, rule.text);
        json_array_append_new(rules, json_string(rule.text));
        if (json_array_size(rules) > EGRESS_MAX_RULES)
            return fail(error, "egress.invalid",
                        "there are more than %d rules\nUse a wildcard or a CIDR.",
                        EGRESS_MAX_RULES);
    }
    return true;
}

static bool lists_rule(const json_t *settings, const char *key, const char *text)
{
    g_auto(GStrv) rules = json_get_strings(settings, key);
    return g_strv_contains((const char *const *)rules, text);
}

/* What else a rule may stand for: --egress any, a secret's upstream, or the proxy. */
static bool revoke_other(json_t *settings, const char *text)
{
    if (g_str_equal(text, EGRESS_ANY_WORD) &&
        g_str_equal(json_get_string(settings, "egress"), EGRESS_ANY_WORD))
        return json_object_set_new(settings, "egress", json_string("deny")) == 0;
    json_t *routes = json_object_get(settings, "routes");
    size_t count = json_array_size(routes);
    for (size_t i = count; i-- > 0;) {
        g_autofree char *rule = egress_rule_of_route(json_array_get(routes, i));
        if (g_str_equal(rule, text))
            json_array_remove(routes, i);
    }
    g_autofree char *proxy = egress_rule_of_proxy(json_object_get(settings, "proxy"));
    return json_array_size(routes) < count ||
           (g_str_equal(proxy, text) && json_object_del(settings, "proxy") == 0);
}

static bool revoke_rules(json_t *settings, const json_t *before, const json_t *change,
                         GError **error)
{
    g_auto(GStrv) revoked = json_get_strings(change, "revoke");
    for (char **text = revoked; *text; text++) {
        EgressRule rule;
        if (!egress_rule_parse(*text, &rule, error))
            return false;
        remove_rule(json_object_get(settings, "allow"), rule.text);
        remove_rule(json_object_get(settings, "downloads"), rule.text);
        if (!lists_rule(before, "allow", rule.text) &&
            !lists_rule(before, "downloads", rule.text) && !revoke_other(settings, rule.text))
            return fail(
                error, "egress.not_found",
                "the sandbox has no rule '%s'\n'kosa8 sandbox egress SANDBOX' lists its rules.",
                rule.text);
    }
    return true;
}

static bool add_grants(json_t *settings, const json_t *change, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(host_keys); i++)
        copy_key(settings, change, host_keys[i]);
    g_autoptr(json_t) environment = json_deep_copy(json_object_get(change, "environment"));
    if (json_is_object(environment))
        json_object_update(json_object_get(settings, "environment"), environment);
    return add_rules(settings, change, "allow", error) &&
           add_rules(settings, change, "downloads", error);
}

static json_t *placeholders_of(const json_t *settings)
{
    json_t *kept = json_object(), *value;
    const char *secret;
    json_object_foreach (json_object_get(settings, "placeholders"), secret, value)
        if (egress_is_variable_name(secret) && egress_is_placeholder(json_string_value(value)) &&
            json_object_size(kept) < EGRESS_MAX_ROUTES)
            json_object_set_new(kept, secret, json_string(json_string_value(value)));
    return kept;
}

static void mint_placeholders(json_t *placeholders, const EgressSettings *draft)
{
    for (size_t i = 0; i < draft->route_count; i++) {
        const EgressRoute *route = &draft->routes[i];
        if (json_object_get(placeholders, route->secret))
            continue;
        g_autofree char *random = random_hex(PLACEHOLDER_RANDOM_BYTES);
        json_object_set_new(placeholders, route->secret,
                            json_sprintf("%s%s", route->placeholder_prefix, random));
    }
}

static bool ensure_authority(json_t *json, GError **error)
{
    g_autofree char *certificate = NULL, *key = NULL;
    return json_object_get(json, "authority") ||
           (authority_mint(&certificate, &key, error) &&
            json_object_set_new(json, "authority",
                                json_pack("{s:s, s:s}", "certificate", certificate, "key", key)) ==
                0);
}

EgressSettings *network_settings_with_authority(const EgressSettings *settings, GError **error)
{
    g_autoptr(json_t) json = json_deep_copy(settings->json);
    return ensure_authority(json, error) ? egress_settings_parse(json, error) : NULL;
}

/* Checks a draft that has no placeholders yet, and adds what it lacks. */
static EgressSettings *complete(json_t *json, const json_t *inherited, GError **error)
{
    g_autoptr(EgressSettings) draft = egress_settings_parse(json, error);
    if (!draft)
        return NULL;
    g_autoptr(json_t) whole = json_copy(json);
    json_t *placeholders = placeholders_of(inherited);
    mint_placeholders(placeholders, draft);
    json_object_set_new(whole, "placeholders", placeholders);

    copy_key(whole, inherited, "authority");
    if (egress_settings_need_authority(draft) && !ensure_authority(whole, error))
        return NULL;
    /* Half is kept free for what is added later, such as the spent budgets. */
    if (json_dumpb(whole, NULL, 0, JSON_COMPACT) > EGRESS_MAX_SETTINGS_SIZE / 2)
        return fail_null(error, "network.too_large",
                         "the network settings are larger than %d KiB\n"
                         "Put fewer certificates in SSL_CERT_FILE.",
                         EGRESS_MAX_SETTINGS_SIZE / 2048);
    return egress_settings_parse(whole, error);
}

#define GRANT_FIELDS                                                                               \
    { "allow", FIELD_STRINGS }, { "downloads", FIELD_STRINGS }, { "environment", FIELD_OBJECT },   \
        { "apt_sources", FIELD_STRING }, { "ca_certificates", FIELD_STRING },                      \
    {                                                                                              \
        "proxy", FIELD_OBJECT                                                                      \
    }

json_t *network_settle_from(const json_t *inherited, const json_t *requested, GError **error)
{
    static const Field fields[] = { { "egress", FIELD_STRING },
                                    { "routes", FIELD_ARRAY },
                                    { "mcp", FIELD_STRINGS },
                                    GRANT_FIELDS,
                                    { 0 } };
    if (!json_check_fields(requested, fields, error))
        return NULL;
    g_autoptr(json_t) json = sealed_settings();
    copy_key(json, requested, "egress");
    copy_key(json, requested, "routes");
    copy_key(json, requested, "mcp");
    if (!add_grants(json, requested, error))
        return NULL;
    g_autoptr(EgressSettings) settings = complete(json, inherited, error);
    return settings ? json_deep_copy(settings->json) : NULL;
}

json_t *network_settle(const json_t *requested, GError **error)
{
    return network_settle_from(NULL, requested, error);
}

EgressSettings *network_settings_change(const EgressSettings *settings, const json_t *change,
                                        GError **error)
{
    static const Field fields[] = { { "revoke", FIELD_STRINGS }, GRANT_FIELDS, { 0 } };
    g_autoptr(json_t) json = json_deep_copy(settings->json);
    if (!json_check_fields(change, fields, error) ||
        !revoke_rules(json, settings->json, change, error) || !add_grants(json, change, error))
        return NULL;
    return complete(json, settings->json, error);
}

json_t *network_settings_from_import(const json_t *hostile, GError **error)
{
    if (!json_is_object(hostile))
        return fail_null(error, "snapshot.damaged", "the snapshot has no network settings");
    json_t *settings = sealed_settings();
    json_object_set_new(settings, "placeholders", placeholders_of(hostile));
    return settings;
}

json_t *network_settings_for_export(const json_t *settings)
{
    return network_settings_from_import(settings, NULL);
}
