/* Turns an HTTP request into a call, refusing whatever a server could read in another way. */
#include "base/json_value.h"
#include "egress/path.h"
#include "http/syntax.h"
#include "rules/pointer.h"
#include "rules/rule.h"

#define MAX_ARGUMENTS 10000
#define INVALID "rules.invalid"

/* No error here quotes the request, since it may reach a log. */
typedef struct {
    json_t *texts; /* from the path, the query and a form */
    json_t *typed; /* from JSON */
    json_t *seen;  /* folded names: true for a whole argument, false for NAME[...] */
} Arguments;

static void arguments_clear(Arguments *arguments)
{
    json_decref(arguments->texts);
    json_decref(arguments->typed);
    json_decref(arguments->seen);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arguments, arguments_clear)

static bool claim_name(Arguments *arguments, const char *name, GError **error)
{
    g_autofree char *folded = pointer_fold_name(name);
    g_autofree char *stem = g_strndup(folded, strcspn(folded, "["));
    if (json_object_get(arguments->seen, folded) ||
        json_is_true(json_object_get(arguments->seen, stem)))
        return fail(
            error, INVALID,
            "an argument is given twice\nGive each once, in the path, the query or the body.");
    if (g_str_equal(stem, "_method"))
        return fail(error, INVALID, "'_method' could replace the request's method\nLeave it out.");
    json_object_set_new(arguments->seen, stem, json_false());
    json_object_set_new(arguments->seen, folded, json_true());
    return json_object_size(arguments->seen) <= MAX_ARGUMENTS ||
           fail(error, "rules.too_large", "there are more than %d arguments\nSend fewer.",
                MAX_ARGUMENTS);
}

static bool add_all(Arguments *arguments, json_t *into, json_t *object, GError **error)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!claim_name(arguments, name, error))
            return false;
    return json_object_update(into, object) == 0;
}

/* NULL unless it decodes to UTF-8 without a NUL. */
static char *decode(Reader text, bool plus_is_space)
{
    g_autofree char *raw = g_malloc(text.left + 1);
    if (!reader_to_string(text, raw, text.left + 1))
        return NULL;
    g_autofree char *decoded =
        g_uri_unescape_string(plus_is_space ? g_strdelimit(raw, "+", ' ') : raw, NULL);
    return decoded && g_utf8_validate(decoded, -1, NULL) ? g_steal_pointer(&decoded) : NULL;
}

/* Plain names keep a form from being JSON or XML as well. Some servers split at ';' too. */
static bool add_form(Arguments *arguments, Reader form, GError **error)
{
    for (bool last = false; !last;) {
        Reader pair = form;
        last = !reader_until(&form, '&', &pair);
        if (pair.left == 0)
            continue;
        bool splits = memchr(pair.at, ';', pair.left) != NULL;
        Reader raw_name = pair;
        bool valued = reader_until(&pair, '=', &raw_name);
        g_autofree char *name = decode(raw_name, true);
        g_autofree char *value = valued ? decode(pair, true) : g_strdup("");
        if (splits || !name || !value || *name == '[' || !egress_is_word(name, "_-.$:[]"))
            return fail(
                error, INVALID,
                "the query or form cannot be read\nPercent-encode it as UTF-8, or send JSON "
                "with Content-Type: application/json.");
        if (!claim_name(arguments, name, error))
            return false;
        json_object_set_new(arguments->texts, name, json_string(value));
    }
    return true;
}

/* The media type in lower case, or NULL if it has any parameter but a charset of UTF-8. */
static char *media_type(const char *content_type)
{
    static const char *const charsets[] = { "charset=utf-8", "charset=\"utf-8\"", NULL };
    g_autofree char *lower = g_ascii_strdown(content_type ? content_type : "", -1);
    g_auto(GStrv) parts = g_strsplit(lower, ";", 2);
    if (!parts[0] || strchr(lower, ',') ||
        (parts[1] && !g_strv_contains(charsets, g_strstrip(parts[1]))))
        return NULL;
    return g_strdup(g_strstrip(parts[0]));
}

static bool add_body(Arguments *arguments, const RuleRequest *request, GError **error)
{
    if (request->body.left == 0)
        return true;
    if (request->body.left > RULES_MAX_BODY_SIZE)
        return rule_fail_too_large(error);
    if (g_str_equal(request->method, "GET") || g_str_equal(request->method, "HEAD"))
        return fail(error, INVALID, "a server may ignore the body of a GET\nUse the query.");
    if (request->content_encoding && g_ascii_strcasecmp(request->content_encoding, "identity") != 0)
        return fail(error, INVALID, "the body is encoded\nSend it without Content-Encoding.");

    g_autofree char *type = media_type(request->content_type);
    if (g_strcmp0(type, "application/x-www-form-urlencoded") == 0)
        return add_form(arguments, request->body, error);
    if (!type || !g_str_has_prefix(type, "application/") ||
        !(g_str_equal(type, "application/json") || g_str_has_suffix(type, "+json")))
        return fail(error, INVALID,
                    "the body is neither JSON nor a form, in UTF-8\n"
                    "Send JSON with Content-Type: application/json.");
    g_autoptr(json_t) body = json_parse(request->body.at, request->body.left, NULL);
    if (!json_is_object(body))
        return fail(error, INVALID,
                    "the body is not a JSON object, or has a key twice\nCorrect the body.");
    return add_all(arguments, arguments->typed, body, error);
}

bool rule_fail_too_large(GError **error)
{
    return fail(error, "rules.too_large", "the call is larger than %d KiB\nSend less at a time.",
                RULES_MAX_BODY_SIZE >> 10);
}

/* Servers differ over all of these, and some trim a segment or undo its escapes twice. */
static bool is_plain_segment(const char *segment, bool last)
{
    g_autofree char *again = egress_path_decode_fully(segment);
    for (const char *at = segment; *at; at++)
        if (g_ascii_iscntrl(*at) || strchr("/\\;?#", *at))
            return false;
    if (!*segment)
        return last;
    return g_str_equal(again, segment) && segment[strspn(segment, ". ")] && *segment != ' ' &&
           !g_str_has_suffix(segment, " ");
}

static char **read_path(const char *target, GError **error)
{
    g_autofree char *path = g_strndup(target, strcspn(target, "?"));
    g_auto(GStrv) segments = endpoint_split_path(path);
    bool plain = *target == '/' && !strchr(target, '#');
    for (char **segment = segments; plain && *segment; segment++) {
        g_autofree char *decoded = decode(http_text(*segment), false);
        plain = decoded && is_plain_segment(decoded, !segment[1]);
        if (plain) {
            g_free(*segment);
            *segment = g_steal_pointer(&decoded);
        }
    }
    if (!plain)
        return fail_null(error, INVALID,
                         "servers could read this path in different ways\nSend it without empty or "
                         "dot segments, escaped slashes, backslashes or semicolons.");
    return g_steal_pointer(&segments);
}

static bool compared_as(const RuleSet *set, const char *tool, const char *pointer,
                        const json_t *sample)
{
    for (const Rule *rule = set->rules; rule < &set->rules[set->rule_count]; rule++) {
        if (selector_names(&rule->calls, tool) &&
            conditions_compare_as(rule->calls.when, pointer, sample))
            return true;
        for (size_t i = 0; i < rule->earlier_count; i++) {
            const Earlier *earlier = &rule->earlier[i];
            if (selector_names(&earlier->calls, tool) &&
                (conditions_compare_as(earlier->calls.when, pointer, sample) ||
                 (json_is_number(sample) && g_strcmp0(earlier->sum, pointer) == 0)))
                return true;
        }
    }
    return false;
}

/* A URL or a form has only text. Where the rules compare it as a number or a boolean, and it is the
 * plain spelling of one, it becomes one. */
static json_t *with_type(const RuleSet *set, const char *tool, const char *name, json_t *text)
{
    const char *spelled = json_string_value(text);
    bool plain = g_str_equal(spelled, "true") || g_str_equal(spelled, "false") ||
                 !spelled[strspn(spelled, "-.0123456789")];
    g_autoptr(json_t) value = plain ? json_loads(spelled, JSON_DECODE_ANY, NULL) : NULL;
    g_autoptr(GString) pointer = g_string_new(NULL);
    json_pointer_append(pointer, name);
    return json_incref(value && compared_as(set, tool, pointer->str, value) ? value : text);
}

static json_t *gather(const RuleSet *set, const char *tool, const RuleRequest *request,
                      json_t *from_path, GError **error)
{
    g_auto(Arguments) arguments = { json_object(), json_object(), json_object() };
    const char *query = strchr(request->target, '?'), *name;
    if (!add_all(&arguments, arguments.texts, from_path, error) ||
        (query && !add_form(&arguments, http_text(&query[1]), error)) ||
        !add_body(&arguments, request, error))
        return NULL;
    json_t *text;
    json_object_foreach (arguments.texts, name, text)
        json_object_set_new(arguments.typed, name, with_type(set, tool, name, text));
    return json_incref(arguments.typed);
}

static bool fail_no_tool(GError **error)
{
    return fail(error, "rules.not_found",
                "the request is none of the tools that the rules name\n"
                "Check its method and path, or add it to 'tools'.");
}

static bool read_as(const RuleSet *set, const RuleRequest *request, char **segments,
                    RuleReading *ret, GError **error)
{
    for (unsigned i = 0; i < set->endpoints->len; i++) {
        const Endpoint *endpoint = &g_array_index(set->endpoints, Endpoint, i);
        g_autoptr(json_t) from_path = endpoint_match(endpoint, request, segments);
        if (!from_path)
            continue;
        ret->tool = g_strdup(endpoint->tool);
        ret->arguments = gather(set, endpoint->tool, request, from_path, error);
        return ret->arguments != NULL;
    }
    return fail_no_tool(error);
}

RuleCall *rule_call_from_http(const RuleLayers *layers, const RuleRequest *request, GError **error)
{
    if (!rule_layers_name_host(layers, request->host)) {
        fail_no_tool(error);
        return NULL;
    }
    g_auto(GStrv) segments = read_path(request->target, error);
    if (!segments)
        return NULL;
    g_autoptr(RuleCall) call = g_new0(RuleCall, 1);
    for (size_t i = 0; i < LAYER_COUNT; i++)
        if (rule_set_names_host(layers->sets[i], request->host) &&
            !read_as(layers->sets[i], request, segments, &call->as[i], error))
            return NULL;
    rule_request_digest(request, call->digest);
    return g_steal_pointer(&call);
}
