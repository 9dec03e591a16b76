#include "cli/network/host.h"

#include "base/file.h"
#include "base/writer.h"
#include "egress/route.h"

#define MAX_BUNDLE_SIZE (8 << 20)
#define PUBLIC_ROOTS "/usr/share/ca-certificates/mozilla"
#define LOCAL_ROOTS "/usr/local/share/ca-certificates"
#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define PEM_LINE_LENGTH 64

typedef struct {
    const char *variable;
    Reader user, address;
} ProxyUrl;

static const char *first_set(const char *const *names, const char **ret_name)
{
    for (; *names; names++) {
        const char *value = g_getenv(*names);
        *ret_name = *names;
        if (value && *value)
            return value;
    }
    return NULL;
}

/* Errors never quote the URL, which may hold a password. No proxy leaves the address empty. */
static bool read_proxy_url(ProxyUrl *ret, GError **error)
{
    static const char *const names[] = { "https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY",
                                         NULL };
    *ret = (ProxyUrl){ 0 };
    const char *url = first_set(names, &ret->variable);
    if (!url)
        return true;
    Reader rest = reader_of(url, strlen(url)), part;
    if (!reader_literal(&rest, "http://") && strstr(url, "://"))
        return fail(error, "proxy.invalid",
                    "%s does not name an http:// proxy\nSet it to "
                    "http://[USER:PASSWORD@]HOST:PORT, or unset it.",
                    ret->variable);
    Reader whole = rest;
    while (reader_until(&rest, '@', &part))
        ret->user = reader_of(whole.at, whole.left - rest.left - 1);
    ret->address = reader_until(&rest, '/', &part) ? part : rest;
    return ret->address.left ||
           fail(error, "proxy.invalid",
                "%s names no host\nSet it to http://HOST:PORT, or unset it.", ret->variable);
}

static json_t *bypass_list(void)
{
    static const char *const names[] = { "no_proxy", "NO_PROXY", NULL };
    const char *name, *value = first_set(names, &name);
    g_auto(GStrv) entries = g_strsplit_set(value ? value : "", ", ", -1);
    json_t *list = json_array();
    for (char **entry = entries; *entry; entry++)
        if (**entry && g_str_is_ascii(*entry))
            json_array_append_new(list, json_string(*entry));
    return list;
}

static bool describe_proxy(json_t *network, GError **error)
{
    ProxyUrl url;
    EgressPlace place;
    char address[EGRESS_AUTHORITY_SIZE];
    if (!read_proxy_url(&url, error))
        return false;
    if (url.address.left == 0)
        return true;
    if (!egress_place_parse(url.address, 80, &place))
        return fail(error, "proxy.invalid",
                    "%s has a malformed host or port\nSet it to http://HOST:PORT, or unset it.",
                    url.variable);
    json_object_set_new(network, "proxy",
                        json_pack("{s:s, s:o, s:b}", "address",
                                  egress_place_format(&place, 0, address), "bypass", bypass_list(),
                                  "credentials", url.user.left > 0));
    return true;
}

bool network_host_proxy_credentials(Secret **ret, GError **error)
{
    ProxyUrl url;
    if (!read_proxy_url(&url, error))
        return false;
    if (url.user.left == 0)
        return true;
    g_autoptr(Secret) room = secret_new(url.user.left + 1, error);
    if (!room)
        return false;
    Writer out = writer_into(secret_bytes(room), secret_size(room));
    bool has_password = memchr(url.user.at, ':', url.user.left) != NULL;
    for (uint8_t byte, high, low; reader_u8(&url.user, &byte);) {
        Reader after = url.user;
        if (byte == '%' && reader_u8(&after, &high) && reader_u8(&after, &low) &&
            g_ascii_isxdigit(high) && g_ascii_isxdigit(low)) {
            byte =
                (uint8_t)(g_ascii_xdigit_value((char)high) * 16 + g_ascii_xdigit_value((char)low));
            url.user = after;
        }
        writer_bytes(&out, &byte, 1);
    }
    writer_bytes(&out, ":", !has_password);
    *ret = secret_from(out.bytes, out.size, error);
    return *ret != NULL;
}

static void append_certificate(GString *pem, const char *digits)
{
    g_string_append(pem, PEM_BEGIN "\n");
    for (size_t at = 0, length = strlen(digits); at < length; at += PEM_LINE_LENGTH)
        g_string_append_printf(pem, "%.*s\n", PEM_LINE_LENGTH, &digits[at]);
    g_string_append(pem, PEM_END "\n");
}

/* Appends to `pem`, if given, each certificate not yet `seen`. Nothing else in the text is copied:
 * a key may lie beside them. Returns how many certificates there were. */
static size_t collect(const char *text, GHashTable *seen, GString *pem)
{
    size_t count = 0;
    for (const char *end; (text = strstr(text, PEM_BEGIN)) && (end = strstr(text, PEM_END));
         count++) {
        GString *digits = g_string_new(NULL);
        for (text = &text[strlen(PEM_BEGIN)]; text < end && *text != '-'; text++)
            if (g_ascii_isalnum(*text) || strchr("+/=", *text))
                g_string_append_c(digits, *text);
        char *key = g_string_free(digits, false);
        if (pem && !g_hash_table_contains(seen, key))
            append_certificate(pem, key);
        g_hash_table_add(seen, key);
    }
    return count;
}

static size_t collect_file(const char *path, GHashTable *seen, GString *pem)
{
    g_autofree char *text = file_read(path, MAX_BUNDLE_SIZE, NULL, NULL);
    return text ? collect(text, seen, pem) : 0;
}

static size_t collect_folder(const char *folder, GHashTable *seen, GString *pem)
{
    size_t count = 0;
    g_auto(GStrv) names = folder_list(folder);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        count += g_str_has_suffix(*name, ".crt") ? collect_file(path, seen, pem) : 0;
    }
    return count;
}

/* The broker and the guest have the public roots already, so only the others travel. */
static bool describe_certificates(json_t *network, GError **error)
{
    const char *named = g_getenv("SSL_CERT_FILE");
    g_autofree char *text = NULL;
    if (named && *named && !(text = file_read_text(named, MAX_BUNDLE_SIZE, error))) {
        g_prefix_error(error, "SSL_CERT_FILE: ");
        return false;
    }
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) pem = g_string_new(NULL);
    if (text && collect_folder(PUBLIC_ROOTS, seen, NULL) == 0)
        collect_file(SYSTEM_BUNDLE, seen, NULL);
    collect_folder(LOCAL_ROOTS, seen, pem);
    if (text && collect(text, seen, pem) == 0)
        return fail(error, "network.invalid",
                    "SSL_CERT_FILE, '%s', holds no certificate\nName a file of PEM certificates, "
                    "or unset it.",
                    named);
    if (pem->len)
        json_object_set_new(network, "ca_certificates", json_string(pem->str));
    return true;
}

bool network_host_describe(json_t *network, GError **error)
{
    return describe_proxy(network, error) && describe_certificates(network, error);
}
