#include "sandbox/kit_format.h"

#include "base/text.h"
#include "egress/route.h"
#include "sandbox/kit.h"

#define KIT_VERSION 1
/* Leaves room in an image's name for a prefix and a digest. */
#define MAX_KIT_NAME_LENGTH 32
#define INVALID "kit.invalid"

static bool matches(const json_t *value, const char *pattern, const char *what, GError **error)
{
    return g_regex_match_simple(pattern, json_string_value(value), G_REGEX_DOLLAR_ENDONLY, 0) ||
           fail(error, INVALID, "'%.120s' is not %s\nCorrect it; docs/kits.md has examples.",
                json_string_value(value), what);
}

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == KIT_VERSION ||
           fail(error, INVALID, "this kosa8 reads kits of version %d only\nUpgrade kosa8.",
                KIT_VERSION);
}

static bool check_name(const json_t *value, GError **error)
{
    if (json_string_length(value) > MAX_KIT_NAME_LENGTH)
        return fail(error, INVALID, "a kit's name has at most %d characters\nShorten it.",
                    MAX_KIT_NAME_LENGTH);
    return text_check_name("kit name", json_string_value(value), error);
}

static bool check_size(const json_t *value, GError **error)
{
    return text_parse_size("the size", json_string_value(value), &(uint64_t){ 0 }, error);
}

static bool check_apt_name(const json_t *value, GError **error)
{
    return matches(value, "^[a-z0-9][a-z0-9+.-]+(=[A-Za-z0-9+.:~-]+)?$", "a Debian package", error);
}

static bool check_npm_name(const json_t *value, GError **error)
{
    return matches(value, "^(@[a-z0-9][a-z0-9._-]*/)?[A-Za-z0-9][A-Za-z0-9._-]*$", "an npm package",
                   error);
}

static bool check_npm_version(const json_t *value, GError **error)
{
    return matches(value, "^[0-9]+\\.[0-9]+\\.[0-9]+([-+][A-Za-z0-9.+-]+)?$",
                   "an exact version, such as 1.2.3", error);
}

static bool check_path(const json_t *value, GError **error)
{
    return matches(value, "^/.*[^/]$", "an absolute path with no final slash", error);
}

static bool check_mode(const json_t *value, GError **error)
{
    return matches(value, "^0?[0-7]{3}$", "a mode, such as 755", error);
}

bool kit_parse_integrity(const char *text, uint8_t ret[static KIT_INTEGRITY_SIZE])
{
    if (!g_regex_match_simple("^sha512-[A-Za-z0-9+/]{86}==$", text, G_REGEX_DOLLAR_ENDONLY, 0))
        return false;
    gsize size;
    g_autofree uint8_t *bytes = g_base64_decode(text + strlen("sha512-"), &size);
    memcpy(ret, bytes, KIT_INTEGRITY_SIZE);
    return true;
}

static bool check_integrity(const json_t *value, GError **error)
{
    uint8_t digest[KIT_INTEGRITY_SIZE];
    return kit_parse_integrity(json_string_value(value), digest) ||
           fail(error, INVALID,
                "'integrity' is not a SHA-512\n"
                "Copy it from `npm view NAME@VERSION dist.integrity`.");
}

static bool check_variables(const json_t *value, GError **error)
{
    const char *name;
    json_t *text;
    json_object_foreach ((json_t *)value, name, text)
        if (!egress_is_variable_name(name))
            return fail(error, INVALID, "'%.80s' is not a variable's name\nCorrect it.", name);
    return true;
}

json_t *kit_route_for_broker(const json_t *route)
{
    json_t *copy = json_deep_copy(route);
    json_object_del(copy, "env");
    return copy;
}

static bool check_route(const json_t *value, GError **error)
{
    g_autoptr(json_t) plain = kit_route_for_broker(value);
    EgressRoute route;
    bool valid = egress_route_parse(plain, &route, error);
    egress_route_clear(&route);
    return valid;
}

static const YamlShape text = { .type = SHAPE_TEXT };
static const YamlShape apt_name = { .type = SHAPE_TEXT, .check = check_apt_name };

static const YamlShape package_keys[] = {
    { "name", SHAPE_TEXT, .required = true, .check = check_npm_name },
    { "version", SHAPE_TEXT, .required = true, .check = check_npm_version },
    { "integrity", SHAPE_TEXT, .required = true, .check = check_integrity },
    { "into", SHAPE_TEXT, .required = true, .check = check_path },
    { 0 },
};
static const YamlShape package = { .type = SHAPE_RECORD, .inner = package_keys };

static const YamlShape file_keys[] = {
    { "path", SHAPE_TEXT, .required = true, .check = check_path },
    { "mode", SHAPE_TEXT, .check = check_mode },
    { "content", SHAPE_TEXT, .required = true },
    { 0 },
};
static const YamlShape file = { .type = SHAPE_RECORD, .inner = file_keys };

static const YamlShape build_keys[] = {
    { "allow", SHAPE_LIST, &text },  { "apt", SHAPE_LIST, &apt_name },
    { "npm", SHAPE_LIST, &package }, { "files", SHAPE_LIST, &file },
    { "setup", SHAPE_LIST, &text },  { 0 },
};

static const YamlShape route_keys[] = {
    { "name", SHAPE_TEXT, .required = true },
    { "upstream", SHAPE_TEXT, .required = true },
    { "secret", SHAPE_TEXT, .required = true },
    { "header", SHAPE_TEXT },
    { "methods", SHAPE_LIST, &text },
    { "paths", SHAPE_LIST, &text },
    { "budget", SHAPE_INTEGER },
    { "base_url_env", SHAPE_TEXT },
    { "base_url_suffix", SHAPE_TEXT },
    { "placeholder_env", SHAPE_TEXT },
    { "placeholder_prefix", SHAPE_TEXT },
    { "intercept", SHAPE_BOOLEAN },
    { "env", SHAPE_DICTIONARY, &text, .check = check_variables },
    { 0 },
};
static const YamlShape route = { .type = SHAPE_RECORD, .inner = route_keys, .check = check_route };

static const YamlShape kit_keys[] = {
    { "version", SHAPE_INTEGER, .required = true, .check = check_version },
    { "name", SHAPE_TEXT, .required = true, .check = check_name },
    { "summary", SHAPE_TEXT },
    { "image", SHAPE_TEXT },
    { "cpus", SHAPE_INTEGER },
    { "memory", SHAPE_TEXT, .check = check_size },
    { "disk", SHAPE_TEXT, .check = check_size },
    { "build", SHAPE_RECORD, build_keys },
    { "command", SHAPE_LIST, &text },
    { "env", SHAPE_DICTIONARY, &text, .check = check_variables },
    { "allow", SHAPE_LIST, &text },
    { "routes", SHAPE_LIST, &route },
    { 0 },
};
const YamlShape kit_shape = { .type = SHAPE_RECORD, .inner = kit_keys };
