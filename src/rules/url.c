#include "rules/url.h"

#include <arpa/inet.h>
#include <glib.h>

#include "egress/address.h"

#define IPV6_SIZE 16
#define MAX_IPV4_PARTS 4
#define MAX_PORT 65535
/* GLib lowers it to a plain i. A browser keeps the dot, and so goes to another host. */
#define DOTTED_CAPITAL_I 0x130

typedef enum {
    HOST_UNREADABLE,
    HOST_OTHER_SCHEME,
    HOST_NAME,
    HOST_IPV4, /* also one that an IPv6 address stands for */
    HOST_IPV6,
} HostKind;

typedef struct {
    char name[URL_MAX_HOST_SIZE];
    uint32_t ipv4;
    uint8_t ipv6[IPV6_SIZE];
} Host;

/* Browsers drop tabs and newlines everywhere, and control characters and spaces at either end. */
static char *tidy(Reader url)
{
    g_autoptr(GString) text = g_string_sized_new(url.left);
    for (uint8_t byte; reader_u8(&url, &byte);) {
        if (byte == 0)
            return NULL;
        if (!strchr("\t\n\r", byte) && (text->len || byte > ' '))
            g_string_append_c(text, (char)byte);
    }
    while (text->len && (uint8_t)text->str[text->len - 1] <= ' ')
        g_string_truncate(text, text->len - 1);
    return g_string_free(g_steal_pointer(&text), false);
}

/* Decimal, octal after 0, or hex after 0x. Anything past 32 bits stays past them. */
static bool read_ipv4_number(const char *text, uint64_t *ret)
{
    Reader digits = reader_of(text, strlen(text));
    int base = reader_literal(&digits, "0x") ? 16 : reader_literal(&digits, "0") ? 8 : 10;
    *ret = 0;
    for (uint8_t digit; reader_u8(&digits, &digit);) {
        int value = g_ascii_xdigit_value((char)digit);
        if (value < 0 || value >= base)
            return false;
        *ret = MIN(*ret * (unsigned)base + (unsigned)value, UINT64_C(1) << 32);
    }
    return *text != '\0';
}

static bool ends_in_number(const char *name)
{
    const char *dot = strrchr(name, '.'), *last = dot ? &dot[1] : name;
    uint64_t number;
    return (*last && !last[strspn(last, "0123456789")]) || read_ipv4_number(last, &number);
}

/* The last part fills all the bytes that the others leave. */
static bool read_ipv4(const char *name, uint32_t *ret)
{
    g_auto(GStrv) parts = g_strsplit(name, ".", -1);
    unsigned count = g_strv_length(parts);
    uint64_t address = 0, number;
    for (unsigned i = 0; i < count; i++) {
        unsigned bits = i + 1 < count ? 8 : 8 * (MAX_IPV4_PARTS - i);
        if (count > MAX_IPV4_PARTS || !read_ipv4_number(parts[i], &number) || number >> bits)
            return false;
        address = address << bits | number;
    }
    *ret = (uint32_t)address;
    return true;
}

static HostKind read_ipv6(const char *text, Host *host)
{
    static const struct {
        uint8_t prefix[12];
        size_t size;
    } carriers[] = {
        { { [10] = 0xff, 0xff }, 12 },   /* mapped */
        { { 0, 0x64, 0xff, 0x9b }, 12 }, /* NAT64 */
        { { 0x20, 0x02 }, 2 },           /* 6to4 */
    };
    if (inet_pton(AF_INET6, text, host->ipv6) != 1)
        return HOST_UNREADABLE;
    for (size_t i = 0; i < G_N_ELEMENTS(carriers); i++) {
        Reader bytes = reader_of(host->ipv6, IPV6_SIZE), prefix;
        if (reader_take(&bytes, carriers[i].size, &prefix) &&
            memcmp(prefix.at, carriers[i].prefix, prefix.left) == 0 &&
            reader_be32(&bytes, &host->ipv4))
            return HOST_IPV4;
    }
    return HOST_IPV6;
}

/* UTS 46 deletes some characters, and may map those that our tables lack to ASCII. A letter or mark
 * that is still there after NFKC, and is not one of these, stays as it is. */
static bool survives_mapping(gunichar c)
{
    static const gunichar ignored[][2] = {
        { 0x34f, 0x34f },   { 0x115f, 0x1160 }, { 0x17b4, 0x17b5 },
        { 0x180b, 0x180f }, { 0xfe00, 0xfe0f }, { 0xe0100, 0xe01ef },
    };
    if (c < 0x80)
        return g_ascii_isalnum(c) || strchr("-._", (int)c);
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        if (c >= ignored[i][0] && c <= ignored[i][1])
            return false;
    return g_unichar_isalnum(c) || g_unichar_ismark(c);
}

static HostKind read_name(const char *text, Host *host)
{
    g_autofree char *decoded = g_uri_unescape_string(text, NULL);
    g_autofree char *normal = decoded && g_utf8_validate(decoded, -1, NULL)
                                  ? g_utf8_normalize(decoded, -1, G_NORMALIZE_NFKC)
                                  : NULL;
    if (!normal)
        return HOST_UNREADABLE;
    g_autoptr(GString) name = g_string_new(NULL);
    for (const char *at = normal; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (c == DOTTED_CAPITAL_I)
            return HOST_UNREADABLE;
        c = g_unichar_tolower(c);
        c = c == 0x3002 ? '.' : c; /* the ideographic full stop */
        if (!survives_mapping(c))
            return HOST_UNREADABLE;
        g_string_append_unichar(name, c);
    }
    if (g_str_has_suffix(name->str, "."))
        g_string_truncate(name, name->len - 1);
    if (name->len == 0 || *name->str == '.' || g_str_has_suffix(name->str, ".") ||
        strstr(name->str, "..") ||
        g_strlcpy(host->name, name->str, sizeof host->name) >= sizeof host->name)
        return HOST_UNREADABLE;
    if (!ends_in_number(host->name))
        return HOST_NAME;
    return read_ipv4(host->name, &host->ipv4) ? HOST_IPV4 : HOST_UNREADABLE;
}

static bool is_port(Reader text)
{
    unsigned port = 0;
    for (uint8_t digit; port <= MAX_PORT && reader_u8(&text, &digit);)
        port = g_ascii_isdigit(digit) ? port * 10 + (digit - '0') : MAX_PORT + 1;
    return port <= MAX_PORT;
}

static HostKind read_authority(Reader authority, Host *host)
{
    char text[URL_MAX_HOST_SIZE];
    Reader part;
    while (reader_until(&authority, '@', &part))
        continue;
    if (reader_literal(&authority, "["))
        return reader_until(&authority, ']', &part) && reader_to_string(part, text, sizeof text) &&
                       (authority.left == 0 || reader_literal(&authority, ":")) &&
                       is_port(authority)
                   ? read_ipv6(text, host)
                   : HOST_UNREADABLE;
    part = authority;
    bool has_port = reader_until(&authority, ':', &part);
    return (!has_port || is_port(authority)) && reader_to_string(part, text, sizeof text)
               ? read_name(text, host)
               : HOST_UNREADABLE;
}

static HostKind read_url(Reader url, Host *host)
{
    g_autofree char *text = tidy(url);
    const char *scheme = text ? g_uri_peek_scheme(text) : NULL;
    if (!scheme)
        return HOST_UNREADABLE;
    if (!g_str_equal(scheme, "http") && !g_str_equal(scheme, "https"))
        return HOST_OTHER_SCHEME;
    const char *rest = &text[strlen(scheme) + 1];
    rest = &rest[strspn(rest, "/\\")];
    size_t length = strcspn(rest, "/\\?#");
    /* A browser ends the host at a backslash. To curl, all before a later '@' is user info. */
    if (memchr(&rest[length], '@', strcspn(&rest[length], "/?#")))
        return HOST_UNREADABLE;
    return read_authority(reader_of(rest, length), host);
}

static bool is_beneath(const char *name, const char *domain)
{
    g_autofree char *suffix = g_strconcat(".", domain, NULL);
    return g_str_has_suffix(name, suffix);
}

static bool is_public_name(const char *name)
{
    static const char *const local[] = {
        "localhost", "localdomain", "localdomain4", "localdomain6",  "local",
        "internal",  "lan",         "home.arpa",    "metadata.goog",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(local); i++)
        if (g_str_equal(name, local[i]) || is_beneath(name, local[i]))
            return false;
    /* A single label is completed from the fetching host's own search list. */
    return strchr(name, '.') != NULL;
}

/* Global unicast, without 2001::/23, where Teredo and other special uses live. */
static bool is_public_ipv6(const uint8_t address[static IPV6_SIZE])
{
    return (address[0] & 0xe0) == 0x20 &&
           !(address[0] == 0x20 && address[1] == 0x01 && address[2] < 2);
}

Truth url_is_public(Reader url)
{
    Host host;
    switch (read_url(url, &host)) {
    case HOST_NAME:
        return truth_of(is_public_name(host.name));
    case HOST_IPV4:
        return truth_of(egress_address_class(host.ipv4) == ADDRESS_PUBLIC);
    case HOST_IPV6:
        return truth_of(is_public_ipv6(host.ipv6));
    case HOST_OTHER_SCHEME:
        return TRUTH_NO;
    default:
        return TRUTH_UNKNOWN;
    }
}

Truth url_has_host(Reader url, const char *wanted)
{
    Host host;
    uint32_t address;
    HostKind kind = read_url(url, &host);
    if (kind == HOST_IPV4)
        return truth_of(egress_address_parse(wanted, &address) && address == host.ipv4);
    if (kind == HOST_IPV6)
        return TRUTH_NO;
    g_autofree char *name = kind == HOST_NAME ? g_hostname_to_ascii(host.name) : NULL;
    if (!name)
        return TRUTH_UNKNOWN;
    return truth_of(g_str_has_prefix(wanted, "*.") ? is_beneath(name, &wanted[2])
                                                   : g_str_equal(name, wanted));
}
