#include "egress/rule.h"

#define MAX_LABEL_LENGTH 63
#define PRIVATE_PREFIX "private:"

/* As inet_aton() reads them: "2130706433", "0x7f.1" and "127.1" are all addresses. */
static bool is_number(const char *label)
{
    if (g_str_has_prefix(label, "0x"))
        return label[2 + strspn(label + 2, "0123456789abcdef")] == '\0';
    return label[strspn(label, "0123456789")] == '\0';
}

bool egress_name_normalize(Reader text, char ret[static EGRESS_NAME_SIZE])
{
    char name[EGRESS_NAME_SIZE];
    size_t length = 0, label_start = 0;
    uint8_t byte;
    while (reader_u8(&text, &byte)) {
        if (byte == '.' && length == label_start)
            return false;
        if (byte == '.' && text.left == 0)
            break;
        if (length == sizeof name - 1)
            return false;
        if (byte == '.')
            label_start = length + 1;
        else if (!(g_ascii_isalnum(byte) || byte == '-' || byte == '_') ||
                 length - label_start == MAX_LABEL_LENGTH)
            return false;
        name[length++] = g_ascii_tolower((char)byte);
    }
    name[length] = '\0';
    if (is_number(name + label_start))
        return false;
    memcpy(ret, name, length + 1);
    return true;
}

static bool parse_number(const char *text, unsigned min, unsigned max, unsigned *ret)
{
    guint64 value;
    if (!g_ascii_string_to_unsigned(text, 10, min, max, &value, NULL))
        return false;
    *ret = (unsigned)value;
    return true;
}

/* Each parser returns what is wrong and how to put it right, or NULL. */
static const char *parse_range(char *subject, EgressRule *rule)
{
    rule->kind = EGRESS_RULE_RANGE;
    rule->prefix = 32;
    char *slash = strchr(subject, '/');
    if (slash) {
        *slash = '\0';
        if (!parse_number(slash + 1, 0, 32, &rule->prefix))
            return "a prefix length is 0 to 32, as in 192.0.2.0/24";
    }
    if (!egress_address_parse(subject, &rule->address))
        return "an address is four numbers from 0 to 255, as in 192.0.2.7";
    if (rule->address & ~egress_prefix_mask(rule->prefix))
        return "a range starts at its first address, as in 192.0.2.0/24";
    /* Naming a private address is permission enough. */
    rule->private_ok = false;
    if (!egress_range_is_special(rule->address, rule->prefix))
        return NULL;
    AddressClass class = egress_address_class(rule->address);
    if (class == ADDRESS_LOOPBACK)
        return "write host:PORT for the host's loopback, which the guest calls " EGRESS_HOST_NAME;
    if (class != ADDRESS_PRIVATE && class != ADDRESS_LINK_LOCAL)
        return "that address cannot be reached; name a unicast address outside the sandbox";
    return NULL;
}

static const char *parse_name(const char *subject, EgressRule *rule)
{
    if (g_str_has_prefix(subject, "*.")) {
        rule->kind = EGRESS_RULE_WILDCARD;
        subject += 2;
    }
    if (strchr(subject, '*'))
        return "a wildcard is written *.example.com; to allow everything, use --egress any";
    if (strchr(subject, '/'))
        return "a rule has no path; give the host name alone";
    if (!egress_name_normalize(reader_of(subject, strlen(subject)), rule->name))
        return "give one name (in ASCII), *.domain, IPv4 address or CIDR, with an optional :PORT";
    if (rule->kind == EGRESS_RULE_WILDCARD)
        return NULL;
    if (g_str_equal(rule->name, "host") || g_str_equal(rule->name, EGRESS_HOST_NAME)) {
        *rule = (EgressRule){ .kind = EGRESS_RULE_HOST, .port = rule->port, .name = "host" };
        return rule->port ? NULL : "name the host's port, as in host:5432";
    }
    if (g_str_equal(rule->name, "localhost"))
        return "write host:PORT for the host's loopback, which the guest calls " EGRESS_HOST_NAME;
    return NULL;
}

static const char *parse(char *text, EgressRule *rule)
{
    if (*text == '@')
        return "presets are @npm, @pip and @apt, and the kosa8 command expands them";
    if (strstr(text, "://"))
        return "a rule is not a URL; give the host name alone, with an optional :PORT";
    rule->private_ok = g_str_has_prefix(text, PRIVATE_PREFIX);
    if (rule->private_ok)
        text += strlen(PRIVATE_PREFIX);

    char *colon = strchr(text, ':');
    if (colon) {
        unsigned port;
        if (strchr(colon + 1, ':'))
            return "a rule has one :PORT at most, and IPv6 is not carried";
        if (!parse_number(colon + 1, 1, UINT16_MAX, &port))
            return "a port is one number from 1 to 65535; write a rule for each port";
        if (port == 53)
            return "the host answers all DNS itself; allow the names that the guest needs";
        rule->port = (uint16_t)port;
        *colon = '\0';
    }
    bool numeric = *text && text[strspn(text, "0123456789./")] == '\0';
    return numeric ? parse_range(text, rule) : parse_name(text, rule);
}

static void write_text(EgressRule *rule)
{
    char address[EGRESS_ADDRESS_SIZE];
    g_autoptr(GString) text = g_string_new(rule->private_ok ? PRIVATE_PREFIX : "");
    if (rule->kind == EGRESS_RULE_WILDCARD)
        g_string_append(text, "*.");
    if (rule->kind != EGRESS_RULE_RANGE)
        g_string_append(text, rule->name);
    else
        g_string_append(text, egress_address_format(rule->address, address));
    if (rule->kind == EGRESS_RULE_RANGE && rule->prefix < 32)
        g_string_append_printf(text, "/%u", rule->prefix);
    /* With its dot, a host named "private" does not read back as the prefix. */
    if (rule->kind == EGRESS_RULE_NAME && g_str_equal(rule->name, "private"))
        g_string_append_c(text, '.');
    if (rule->port)
        g_string_append_printf(text, ":%u", rule->port);
    g_strlcpy(rule->text, text->str, sizeof rule->text);
}

bool egress_rule_parse(const char *text, EgressRule *ret, GError **error)
{
    EgressRule rule = { .kind = EGRESS_RULE_NAME };
    g_autofree char *copy = g_strdup(text);
    const char *problem = parse(g_strstrip(copy), &rule);
    if (problem)
        return fail(error, "egress.invalid", "'%.300s' is not an egress rule\n%s", text, problem);
    write_text(&rule);
    *ret = rule;
    return true;
}

bool egress_rule_matches_name(const EgressRule *rule, const char *name)
{
    if (rule->kind == EGRESS_RULE_NAME)
        return g_str_equal(rule->name, name);
    if (rule->kind != EGRESS_RULE_WILDCARD)
        return false;
    size_t length = strlen(name), domain_length = strlen(rule->name);
    return length > domain_length + 1 && name[length - domain_length - 1] == '.' &&
           g_str_has_suffix(name, rule->name);
}
