#include "hook/middleware.h"

#include "middleware.pb-c.h"

#define CONTRACT "openshell.supervisor-middleware.contract"
#define SERVICE "/openshell.middleware.v1.SupervisorMiddleware/"
#define MAX_ID_SIZE 256
#define MAX_HEADERS 128
#define PROTOCOL_MAJOR 1

/* Values of OpenShell's enums. */
#define OPERATION_REQUEST 1
#define OPERATION_RESPONSE 3
#define PHASE_PRE_CREDENTIALS 1
#define PHASE_PRE_RETURN 2
#define DECISION_ALLOW 1
#define DECISION_DENY 2
#define EXISTING_OVERWRITE 2
#define BODY_HEADERS_ONLY 1

typedef struct Exchange Exchange;

typedef struct {
    const char *path;
    const ProtobufCMessageDescriptor *takes;
    bool (*answer)(Exchange *exchange, const void *message, GError **error);
} Method;

struct Exchange {
    const Middleware *middleware;
    const Method *method;
    char *sandbox;    /* that the caller's token names, if any */
    GPtrArray *texts; /* for the current message */
    GByteArray *reply;
    bool answered;
};

static bool answer_with(Exchange *exchange, const ProtobufCMessage *message)
{
    g_byte_array_set_size(exchange->reply, protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, exchange->reply->data);
    exchange->answered = true;
    return true;
}

static char *keep(Exchange *exchange, char *text)
{
    g_ptr_array_add(exchange->texts, text);
    return text;
}

/* NULL if it holds a NUL or is not UTF-8. */
static const char *text_of(Exchange *exchange, ProtobufCBinaryData field)
{
    const char *bytes = field.len ? (const char *)field.data : "";
    return g_utf8_validate_len(bytes, field.len, NULL) ? keep(exchange, g_strndup(bytes, field.len))
                                                       : NULL;
}

static bool check_caller(const Wire__Peer *caller, GError **error)
{
    if (!caller || !caller->version || caller->version->major != PROTOCOL_MAJOR)
        return fail(error, "caller.incompatible", "kosa8 speaks the protocol of OpenShell 0.1");
    for (size_t i = 0; i < caller->n_required; i++)
        if (!g_str_equal(caller->required[i], CONTRACT))
            return fail(error, "caller.incompatible", "kosa8 lacks %.128s", caller->required[i]);
    return true;
}

static bool describe(Exchange *exchange, const void *message, GError **error)
{
    if (!check_caller(((const Wire__Introduction *)message)->caller, error))
        return false;
    Wire__Version version = WIRE__VERSION__INIT;
    version.major = PROTOCOL_MAJOR;
    Wire__Peer peer = WIRE__PEER__INIT;
    peer.version = &version;
    peer.name = "kosa8";
    peer.release = KOSA8_VERSION;
    peer.supported = peer.required = (char *[]){ CONTRACT };
    peer.n_supported = peer.n_required = 1;

    Wire__Binding request = WIRE__BINDING__INIT, response = WIRE__BINDING__INIT;
    request.operation = OPERATION_REQUEST;
    request.phase = PHASE_PRE_CREDENTIALS;
    response.operation = OPERATION_RESPONSE;
    response.phase = PHASE_PRE_RETURN;
    request.max_payload = response.max_payload = RULES_MAX_BODY_SIZE;

    Wire__Manifest manifest = WIRE__MANIFEST__INIT;
    manifest.name = peer.name;
    manifest.peer = &peer;
    manifest.bindings = (Wire__Binding *[]){ &request, &response };
    manifest.n_bindings = 2;
    if (exchange->middleware->gateway)
        manifest.audience = exchange->middleware->gateway->audience;
    return answer_with(exchange, &manifest.base);
}

static bool validate_config(Exchange *exchange, const void *message, GError **error)
{
    const Wire__Config *config = ((const Wire__ConfigQuestion *)message)->config;
    Wire__ConfigAnswer answer = WIRE__CONFIG_ANSWER__INIT;
    answer.valid = !config || config->n_entries == 0;
    if (!answer.valid)
        answer.reason =
            "kosa8 takes no config: its rules are the file given to `kosa8 rules serve`";
    return answer_with(exchange, &answer.base);
}

static bool identify(Exchange *exchange, const Wire__Context *context, RequestId *ret,
                     GError **error)
{
    if (context && context->sandbox_id.len <= MAX_ID_SIZE && context->request_id.len <= MAX_ID_SIZE)
        *ret = (RequestId){ text_of(exchange, context->sandbox_id),
                            text_of(exchange, context->request_id) };
    if (!ret->sandbox || !*ret->sandbox || !ret->request)
        return fail(error, "context.invalid", "the context needs a sandbox ID and a request ID");
    if (exchange->middleware->gateway && g_strcmp0(exchange->sandbox, ret->sandbox) != 0)
        return fail(error, "sandbox.denied", "the caller is not the supervisor of that sandbox");
    return true;
}

static void join_value(Exchange *exchange, const char **joined, const char *value)
{
    *joined = *joined ? keep(exchange, g_strconcat(*joined, ", ", value, NULL)) : value;
}

static bool read_headers(Exchange *exchange, const Wire__Request *asked, RuleRequest *request)
{
    if (asked->n_headers > MAX_HEADERS)
        return false;
    for (size_t i = 0; i < asked->n_headers; i++) {
        const char *name = text_of(exchange, asked->headers[i]->name);
        const char *value = text_of(exchange, asked->headers[i]->value);
        /* What follows an upgrade would pass unseen. */
        if (!name || !value || rule_header_overrides(name) ||
            g_ascii_strcasecmp(name, "sec-websocket-key") == 0)
            return false;
        if (g_ascii_strcasecmp(name, "content-type") == 0)
            join_value(exchange, &request->content_type, value);
        if (g_ascii_strcasecmp(name, "content-encoding") == 0)
            join_value(exchange, &request->content_encoding, value);
    }
    return true;
}

static bool read_request(Exchange *exchange, const Wire__Request *asked, RuleRequest *ret)
{
    const Wire__Target *target = asked->target;
    if (!target || target->port > UINT16_MAX)
        return false;
    const char *scheme = text_of(exchange, target->scheme), *host = text_of(exchange, target->host);
    const char *path = text_of(exchange, target->path), *query = text_of(exchange, target->query);
    ret->method = text_of(exchange, target->method);
    if (!scheme || !g_str_has_prefix(scheme, "http") || !host || !path || !query || !ret->method)
        return false;
    size_t length = strlen(host) - (g_str_has_suffix(host, ".") ? 1 : 0);
    ret->host = keep(exchange, g_ascii_strdown(host, (gssize)length));
    ret->port = (uint16_t)target->port;
    ret->target = keep(exchange, g_strconcat(path, *query ? "?" : "", query, NULL));
    ret->body = reader_of(asked->body.data, asked->body.len);
    return read_headers(exchange, asked, ret);
}

/* OpenShell passes on only [a-z][a-z0-9_]{0,63}. */
static char *reason_code_of(const char *rule)
{
    g_autofree char *lower = g_ascii_strdown(rule, -1);
    g_strcanon(lower, G_CSET_a_2_z G_CSET_DIGITS, '_');
    return g_strdup_printf("%s%.63s", g_ascii_isalpha(*lower) ? "" : "r", lower);
}

static bool evaluate_request(Exchange *exchange, const void *message, GError **error)
{
    const Wire__Request *asked = message;
    RequestId id = { 0 };
    RuleRequest request = { 0 };
    RuleDecision decision;
    if (!identify(exchange, asked->context, &id, error) ||
        !judge_request(exchange->middleware->judge, id,
                       read_request(exchange, asked, &request) ? &request : NULL, &decision, error))
        return false;

    Wire__HeaderChange permit = WIRE__HEADER_CHANGE__INIT;
    permit.name = PERMIT_HEADER;
    permit.value = decision.permit;
    permit.on_existing = EXISTING_OVERWRITE;
    Wire__Mutation mutation = WIRE__MUTATION__INIT;
    mutation.write = &permit;

    bool allowed = decision.effect == EFFECT_ALLOW;
    Wire__RequestAnswer answer = WIRE__REQUEST_ANSWER__INIT;
    answer.decision = allowed ? DECISION_ALLOW : DECISION_DENY;
    answer.mutations = (Wire__Mutation *[]){ &mutation };
    answer.n_mutations = allowed ? 1 : 0;
    if (!allowed)
        answer.reason_code = keep(exchange, reason_code_of(decision.rule));
    return answer_with(exchange, &answer.base);
}

static bool evaluate_response(Exchange *exchange, const void *message, GError **error)
{
    /* Since only headers are inspected, the one other event is the end, which has no answer. */
    const Wire__Preflight *preflight = ((const Wire__ResponseEvent *)message)->preflight;
    if (!preflight)
        return true;
    const char *report = NULL;
    for (size_t i = 0; i < MIN(preflight->n_headers, MAX_HEADERS); i++)
        if (g_strcmp0(text_of(exchange, preflight->headers[i]->name), UNSENT_HEADER) == 0)
            report = text_of(exchange, preflight->headers[i]->value);
    RequestId id = { 0 };
    if (!identify(exchange, preflight->context, &id, error) ||
        !judge_response(exchange->middleware->judge, id, preflight->status, report, error))
        return false;

    Wire__HeaderChange header = WIRE__HEADER_CHANGE__INIT;
    header.name = UNSENT_HEADER;
    Wire__Mutation mutation = WIRE__MUTATION__INIT;
    mutation.remove = &header;
    Wire__Inspection inspection = WIRE__INSPECTION__INIT;
    inspection.body_mode = BODY_HEADERS_ONLY;
    inspection.mutations = (Wire__Mutation *[]){ &mutation };
    inspection.n_mutations = report ? 1 : 0;
    Wire__PreflightAnswer result = WIRE__PREFLIGHT_ANSWER__INIT;
    result.inspect = &inspection;
    Wire__ResponseAnswer answer = WIRE__RESPONSE_ANSWER__INIT;
    answer.preflight = &result;
    return answer_with(exchange, &answer.base);
}

static const Method methods[] = {
    { SERVICE "Describe", &wire__introduction__descriptor, describe },
    { SERVICE "ValidateConfig", &wire__config_question__descriptor, validate_config },
    { SERVICE "EvaluateHttpRequest", &wire__request__descriptor, evaluate_request },
    { "/openshell.middleware.v1.HttpResponsePreReturn/Evaluate", &wire__response_event__descriptor,
      evaluate_response },
};

static void *begin(void *service, const char *path, const char *authorization, GError **error)
{
    const Middleware *middleware = service;
    g_autofree char *sandbox = NULL;
    if (middleware->gateway &&
        !gateway_check_token(middleware->gateway, authorization, g_get_real_time() / G_USEC_PER_SEC,
                             &sandbox, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (g_str_equal(methods[i].path, path))
            return g_memdup2(&(Exchange){ middleware, &methods[i], g_steal_pointer(&sandbox) },
                             sizeof(Exchange));
    return fail_null(error, "method.not_found", "kosa8 has no such method");
}

static bool answer_message(void *call, Reader bytes, GByteArray *reply, bool *ret_answered,
                           GError **error)
{
    Exchange exchange = *(Exchange *)call;
    ProtobufCMessage *message =
        protobuf_c_message_unpack(exchange.method->takes, NULL, bytes.left, bytes.at);
    if (!message)
        return fail(error, "message.invalid", "the message is not one that this method takes");
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    exchange.texts = texts;
    exchange.reply = reply;
    bool done = exchange.method->answer(&exchange, message, error);
    protobuf_c_message_free_unpacked(message, NULL);
    *ret_answered = exchange.answered;
    return done;
}

static void end(void *call)
{
    g_free(((Exchange *)call)->sandbox);
    g_free(call);
}

GrpcHandlers middleware_handlers(Middleware *middleware)
{
    return (GrpcHandlers){ begin, answer_message, end, middleware };
}
