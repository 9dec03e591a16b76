#include "egress/policy.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

struct EgressPolicy {
    EgressMode mode;
    size_t count;
    /* For each rule: the hash of its exact name, or 0. Most rules are passed over by this alone. */
    uint32_t name_hashes[EGRESS_MAX_RULES];
    EgressRule rules[];
};

static const char *const mode_words[] = { "deny", "any", "fakenet" };

static bool has_rule(const EgressPolicy *policy, const EgressRule *rule)
{
    for (size_t i = 0; i < policy->count; i++)
        if (g_str_equal(policy->rules[i].text, rule->text))
            return true;
    return false;
}

EgressPolicy *egress_policy_new(const char *mode, const char *const *rules, GError **error)
{
    EgressMode chosen = EGRESS_DENY;
    while (!g_str_equal(mode, mode_words[chosen])) {
        if (chosen++ == EGRESS_FAKENET)
            return fail_null(error, "egress.invalid",
                             "'%.64s' is not an egress policy\n"
                             "use --egress deny, any or fakenet, or --egress-allow RULE",
                             mode);
    }
    size_t count = rules ? g_strv_length((char **)rules) : 0;
    if (count > EGRESS_MAX_RULES)
        return fail_null(error, "egress.too_large",
                         "%zu egress rules are more than the %d that a sandbox may have\n"
                         "cover several with one *.domain or CIDR",
                         count, EGRESS_MAX_RULES);

    g_autoptr(EgressPolicy) policy = g_malloc0(sizeof *policy + count * sizeof(EgressRule));
    policy->mode = chosen;
    for (size_t i = 0; i < count; i++) {
        EgressRule *rule = &policy->rules[policy->count];
        if (!egress_rule_parse(rules[i], rule, error))
            return NULL;
        policy->name_hashes[policy->count] =
            rule->kind == EGRESS_RULE_NAME ? g_str_hash(rule->name) : 0;
        policy->count += !has_rule(policy, rule);
    }
    return g_steal_pointer(&policy);
}

void egress_policy_free(EgressPolicy *policy)
{
    g_free(policy);
}

EgressMode egress_policy_mode(const EgressPolicy *policy)
{
    return policy->mode;
}

const EgressRule *egress_policy_rule(const EgressPolicy *policy, size_t index)
{
    return index < policy->count ? &policy->rules[index] : NULL;
}

char *egress_policy_format(const EgressPolicy *policy)
{
    GString *text = g_string_new(mode_words[policy->mode]);
    for (size_t i = 0; i < policy->count; i++)
        g_string_append_printf(text, " %s", policy->rules[i].text);
    return g_string_free(text, false);
}

EgressPolicy *egress_policy_parse(Reader text, GError **error)
{
    g_autofree char *copy = g_malloc(text.left + 1);
    if (text.left == 0 || !reader_to_string(text, copy, text.left + 1))
        return fail_null(error, "egress.invalid", "the egress policy is not text");
    g_auto(GStrv) words = g_strsplit(copy, " ", -1);
    return egress_policy_new(words[0], (const char *const *)words + 1, error);
}

static EgressVerdict decided(EgressReason reason, const char *name)
{
    return (EgressVerdict){ .reason = reason, .name = name };
}

EgressVerdict egress_judge_name(const EgressPolicy *policy, const char *name)
{
    if (policy->mode != EGRESS_DENY)
        return decided(EGRESS_ALLOWED, name);
    EgressVerdict verdict = decided(EGRESS_NOT_LISTED, name);
    for (size_t i = 0; i < policy->count; i++) {
        const EgressRule *rule = &policy->rules[i];
        /* An exact rule wins, so that a listed name is never charged to a wildcard's budget. */
        if (egress_rule_matches_name(rule, name) &&
            (!verdict.rule || rule->kind == EGRESS_RULE_NAME))
            verdict = (EgressVerdict){ EGRESS_ALLOWED, rule, name, true };
    }
    return verdict;
}

static bool range_covers(const EgressRule *rule, const EgressTarget *target, AddressClass class)
{
    if ((target->address & egress_prefix_mask(rule->prefix)) != rule->address)
        return false;
    /* A wide range, such as 0.0.0.0/0, does not name the special addresses that it spans. */
    if (class == ADDRESS_PUBLIC)
        return !target->own || rule->prefix == 32;
    return (class == ADDRESS_PRIVATE || class == ADDRESS_LINK_LOCAL) &&
           egress_range_is_special(target->address, rule->prefix);
}

static bool name_may_have(const EgressRule *rule, const EgressTarget *target, AddressClass class)
{
    if (class == ADDRESS_STAND_IN)
        return true;
    if (class == ADDRESS_PUBLIC)
        return !target->own || rule->kind == EGRESS_RULE_NAME || rule->private_ok;
    return rule->private_ok && (class == ADDRESS_PRIVATE || target->address == EGRESS_HOST);
}

/* Whether the rule speaks of this place, on whichever port. */
static bool rule_covers(const EgressRule *rule, const EgressTarget *target, AddressClass class)
{
    if (rule->kind == EGRESS_RULE_HOST)
        return target->address == EGRESS_HOST && target->protocol != EGRESS_DNS;
    if (rule->kind == EGRESS_RULE_RANGE)
        return range_covers(rule, target, class);
    return target->name && egress_rule_matches_name(rule, target->name) &&
           name_may_have(rule, target, class);
}

static bool is_for_names(const EgressRule *rule)
{
    return rule->kind == EGRESS_RULE_NAME || rule->kind == EGRESS_RULE_WILDCARD;
}

static bool rule_has_port(const EgressRule *rule, const EgressTarget *target)
{
    if (target->protocol == EGRESS_DNS)
        return true;
    if (!rule->port)
        return target->protocol == EGRESS_TCP &&
               (target->port == HTTP_PORT || target->port == HTTPS_PORT);
    /* QUIC would carry a server name past the broker's check. */
    if (target->protocol == EGRESS_UDP && target->port == HTTPS_PORT && is_for_names(rule))
        return false;
    return rule->port == target->port;
}

static EgressReason reason_without_rule(const EgressTarget *target, AddressClass class)
{
    if (class == ADDRESS_PRIVATE || class == ADDRESS_LINK_LOCAL || target->own ||
        target->address == EGRESS_HOST)
        return EGRESS_PRIVATE;
    if (class == ADDRESS_PUBLIC || (class == ADDRESS_STAND_IN && target->name))
        return EGRESS_NOT_LISTED;
    return EGRESS_UNSUPPORTED;
}

/* For EGRESS_DNS, whether the address is open on any port. */
static EgressVerdict judge_place(const EgressPolicy *policy, const EgressTarget *target)
{
    AddressClass class = egress_address_class(target->address);
    if (class == ADDRESS_UNUSABLE || class == ADDRESS_LOOPBACK)
        return decided(EGRESS_UNSUPPORTED, target->name);
    if (policy->mode == EGRESS_FAKENET)
        return decided(EGRESS_ALLOWED, target->name);

    EgressVerdict verdict = decided(reason_without_rule(target, class), target->name);
    if (policy->mode == EGRESS_ANY && verdict.reason == EGRESS_NOT_LISTED)
        return decided(EGRESS_ALLOWED, target->name);
    uint32_t name_hash = target->name ? g_str_hash(target->name) : 0;
    for (size_t i = 0; i < policy->count; i++) {
        const EgressRule *rule = &policy->rules[i];
        if ((policy->name_hashes[i] && policy->name_hashes[i] != name_hash) ||
            !rule_covers(rule, target, class))
            continue;
        if (!rule_has_port(rule, target)) {
            if (verdict.reason != EGRESS_ALLOWED)
                verdict.reason = EGRESS_WRONG_PORT;
            continue;
        }
        verdict = (EgressVerdict){ EGRESS_ALLOWED, rule, target->name, is_for_names(rule) };
        if (!verdict.by_name)
            break;
    }
    return verdict;
}

EgressVerdict egress_judge_answer(const EgressPolicy *policy, const char *name, uint32_t address)
{
    EgressVerdict verdict = egress_judge_name(policy, name);
    if (verdict.reason != EGRESS_ALLOWED)
        return verdict;
    return judge_place(policy, &(EgressTarget){ EGRESS_DNS, name, address });
}

EgressVerdict egress_judge(const EgressPolicy *policy, const EgressTarget *target)
{
    if ((target->protocol != EGRESS_TCP && target->protocol != EGRESS_UDP) || target->port == 0)
        return decided(EGRESS_UNSUPPORTED, target->name);
    if (target->protocol == EGRESS_TCP && target->address == EGRESS_BROKER &&
        target->port == EGRESS_BROKER_PORT)
        return decided(EGRESS_ALLOWED, target->name);
    return judge_place(policy, target);
}

char *egress_suggest_rule(const EgressTarget *target, EgressReason reason)
{
    if (reason == EGRESS_ALLOWED || reason == EGRESS_UNSUPPORTED || reason == EGRESS_TOO_MANY)
        return NULL;
    AddressClass class = egress_address_class(target->address);
    bool named = target->name && *target->name;
    bool quic = target->protocol == EGRESS_UDP && target->port == HTTPS_PORT;
    bool host = target->address == EGRESS_HOST;
    bool web =
        target->protocol == EGRESS_TCP && (target->port == HTTP_PORT || target->port == HTTPS_PORT);

    char address[EGRESS_ADDRESS_SIZE];
    g_autoptr(GString) text = g_string_new(NULL);
    if (named && !quic && class != ADDRESS_LINK_LOCAL) {
        bool private = reason == EGRESS_PRIVATE || class == ADDRESS_PRIVATE || host;
        g_string_printf(text, "%s%s", private ? "private:" : "", target->name);
    } else {
        g_string_assign(text, host ? "host" : egress_address_format(target->address, address));
    }
    if (target->port && (!web || host))
        g_string_append_printf(text, ":%u", target->port);

    EgressRule rule;
    return egress_rule_parse(text->str, &rule, NULL) ? g_strdup(rule.text) : NULL;
}

const char *egress_reason_word(EgressReason reason)
{
    static const char *const words[EGRESS_REASON_COUNT] = {
        "allowed",     "not_listed", "wrong_port",  "private",
        "unsupported", "wrong_name", "name_budget", "too_many",
    };
    return words[reason];
}

const char *egress_protocol_word(EgressProtocol protocol)
{
    static const char *const words[EGRESS_PROTOCOL_COUNT] = { "tcp", "udp", "dns", "ip" };
    return words[protocol];
}
