#include "audit/settings.h"

#include "audit/log.h"
#include "base/file.h"
#include "base/text.h"

#define CODE "audit.invalid"
#define MAX_FILE_SIZE (64 << 10)
#define MIN_SEGMENT_SIZE 4096
#define MIN_PERIOD_MS 1000
#define DEFAULT_CHECKPOINT_MS 60000

static bool check_period(const json_t *value, GError **error)
{
    int64_t milliseconds;
    return text_parse_duration("the period", json_string_value(value), &milliseconds, error) &&
           (milliseconds >= MIN_PERIOD_MS ||
            fail(error, CODE, "the period must be at least 1s\nLeave it out for the default."));
}

static bool check_segment_size(const json_t *value, GError **error)
{
    uint64_t size;
    return text_parse_size("segment_size", json_string_value(value), &size, error) &&
           (size >= MIN_SEGMENT_SIZE || fail(error, CODE, "segment_size must be at least 4k"));
}

static bool check_name(const json_t *value, GError **error)
{
    return text_check_name("a sink's name", json_string_value(value), error);
}

static bool check_type(const json_t *value, GError **error)
{
    static const char *const types[] = { "syslog", "splunk", "https", NULL };
    return g_strv_contains(types, json_string_value(value)) ||
           fail(error, CODE, "'%s' is no type of sink\nUse syslog, splunk or https.",
                json_string_value(value));
}

static bool check_format(const json_t *value, GError **error)
{
    const char *format = json_string_value(value);
    return g_str_equal(format, "jsonl") || g_str_equal(format, "cef") ||
           fail(error, CODE, "'%s' is no format\nUse jsonl or cef.", format);
}

static bool check_path(const json_t *value, GError **error)
{
    return g_path_is_absolute(json_string_value(value)) ||
           fail(error, CODE, "'%s' is not an absolute path\nBegin it with a slash.",
                json_string_value(value));
}

static bool check_url(const json_t *sink, bool is_syslog, GError **error)
{
    g_autoptr(GUri) url = g_uri_parse(json_get_string(sink, "url"), G_URI_FLAGS_ENCODED, NULL);
    const char *host = url ? g_uri_get_host(url) : NULL;
    if (!host || !*host || !g_str_equal(g_uri_get_scheme(url), is_syslog ? "tls" : "https"))
        return fail(error, CODE, "the url of sink '%s' must be such as %s",
                    json_get_string(sink, "name"),
                    is_syslog ? "tls://logs.example.com:6514" : "https://logs.example.com/path");
    return !g_uri_get_userinfo(url) ||
           fail(error, CODE, "the url of sink '%s' holds a user or password\nUse token_file.",
                json_get_string(sink, "name"));
}

static bool check_sink(const json_t *sink, GError **error)
{
    const char *name = json_get_string(sink, "name"), *type = json_get_string(sink, "type");
    bool is_syslog = g_str_equal(type, "syslog");
    bool has_certificate = json_get_string(sink, "cert_file");
    bool has_key = json_get_string(sink, "key_file");
    bool has_token = json_get_string(sink, "token_file");
    if (has_certificate != has_key || (is_syslog && !has_key))
        return fail(error, CODE, "sink '%s' needs both cert_file and key_file, for mutual TLS",
                    name);
    if (is_syslog && has_token)
        return fail(error, CODE, "sink '%s' is syslog, which takes no token_file", name);
    if (g_str_equal(type, "splunk") && !has_token)
        return fail(error, CODE, "sink '%s' needs token_file, with the collector's token", name);
    return check_url(sink, is_syslog, error);
}

static const YamlShape sink_fields[] = {
    { "name", SHAPE_TEXT, .required = true, .check = check_name },
    { "type", SHAPE_TEXT, .required = true, .check = check_type },
    { "url", SHAPE_TEXT, .required = true },
    { "format", SHAPE_TEXT, .check = check_format },
    { "ca_file", SHAPE_TEXT, .check = check_path },
    { "cert_file", SHAPE_TEXT, .check = check_path },
    { "key_file", SHAPE_TEXT, .check = check_path },
    { "token_file", SHAPE_TEXT, .check = check_path },
    { 0 },
};
static const YamlShape sink_shape = { NULL, SHAPE_RECORD, sink_fields, .check = check_sink };

static bool check_version(const json_t *value, GError **error)
{
    return json_integer_value(value) == 1 ||
           fail(error, CODE, "this kosa8 reads only version 1\nUpgrade kosa8.");
}

const YamlShape audit_settings_fields[] = {
    { "version", SHAPE_INTEGER, .check = check_version },
    { "retention", SHAPE_TEXT, .check = check_period },
    { "segment_size", SHAPE_TEXT, .check = check_segment_size },
    { "checkpoint_every", SHAPE_TEXT, .check = check_period },
    { "sinks", SHAPE_LIST, &sink_shape },
    { 0 },
};

bool audit_settings_check(const json_t *settings, GError **error)
{
    const json_t *sinks = json_object_get(settings, "sinks");
    if (json_array_size(sinks) > AUDIT_MAX_SINKS)
        return fail(error, CODE, "there may be at most %d sinks", AUDIT_MAX_SINKS);
    for (size_t i = 0; i < json_array_size(sinks); i++) {
        const char *name = json_get_string(json_array_get(sinks, i), "name");
        for (size_t j = 0; j < i; j++)
            if (g_str_equal(name, json_get_string(json_array_get(sinks, j), "name")))
                return fail(error, CODE, "two sinks are named '%s'\nRename one.", name);
    }
    return true;
}

json_t *audit_settings_load(const char *path, GError **error)
{
    static const YamlShape shape = { NULL, SHAPE_RECORD, audit_settings_fields,
                                     .check = audit_settings_check };
    if (!g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        return json_object();
    g_autofree char *text = file_read_text(path, MAX_FILE_SIZE, error);
    return text ? yaml_read(path, text, &shape, CODE, error) : NULL;
}

uint64_t audit_settings_segment_size(const json_t *settings)
{
    const char *text = json_get_string(settings, "segment_size");
    uint64_t size;
    return text && text_parse_size("", text, &size, NULL) ? size : AUDIT_DEFAULT_SEGMENT_SIZE;
}

static int64_t period_of(const json_t *settings, const char *key, int64_t fallback)
{
    const char *text = json_get_string(settings, key);
    int64_t milliseconds;
    return text && text_parse_duration("", text, &milliseconds, NULL) ? milliseconds : fallback;
}

int64_t audit_settings_retention_ms(const json_t *settings)
{
    return period_of(settings, "retention", 0);
}

int64_t audit_settings_checkpoint_ms(const json_t *settings)
{
    return period_of(settings, "checkpoint_every", DEFAULT_CHECKPOINT_MS);
}
