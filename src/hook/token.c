#include "hook/token.h"

#include "base/json.h"

#define BEARER "Bearer "
#define MAX_LIFE_SECONDS 3600
#define CLOCK_SKEW_SECONDS 60

static GBytes *decode(const char *part)
{
    g_autofree char *text = g_strconcat(part, &"==="[3 - (4 - strlen(part) % 4) % 4], NULL);
    g_strdelimit(text, "-", '+');
    g_strdelimit(text, "_", '/');
    size_t size;
    uint8_t *bytes = g_base64_decode(text, &size);
    return g_bytes_new_take(bytes, size);
}

static json_t *decode_json(const char *part)
{
    g_autoptr(GBytes) bytes = decode(part);
    return json_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
}

static bool says(const json_t *object, const char *key, const char *value)
{
    return g_strcmp0(json_get_string(object, key), value) == 0;
}

static bool refuse(GError **error, const char *problem)
{
    return fail(error, "token.denied", "the caller's token %s", problem);
}

static bool check_claims(const Gateway *gateway, const json_t *claims, int64_t now, GError **error)
{
    if (!says(claims, "iss", gateway->issuer))
        return refuse(error, "is not from the gateway that --gateway-id names");
    if (!says(claims, "aud", gateway->audience))
        return refuse(error, "is for another audience than --name or --audience gives");
    int64_t expires = json_get_integer(claims, "exp", 0);
    if (expires <= now)
        return refuse(error, "has expired");
    if (expires > now + MAX_LIFE_SECONDS + CLOCK_SKEW_SECONDS ||
        json_get_integer(claims, "iat", INT64_MAX) > now + CLOCK_SKEW_SECONDS)
        return refuse(error, "is from the future, or lasts over an hour");
    return true;
}

bool gateway_check_token(const Gateway *gateway, const char *authorization, int64_t now,
                         char **ret_sandbox, GError **error)
{
    if (!authorization || !g_str_has_prefix(authorization, BEARER))
        return refuse(error, "is missing");
    g_auto(GStrv) parts = g_strsplit(authorization + strlen(BEARER), ".", 4);
    if (g_strv_length(parts) != 3)
        return refuse(error, "is not a JWT");
    g_autofree char *message = g_strconcat(parts[0], ".", parts[1], NULL);
    g_autoptr(GBytes) signature = decode(parts[2]);
    if (!key_verify(gateway->key, reader_of(message, strlen(message)),
                    reader_of(g_bytes_get_data(signature, NULL), g_bytes_get_size(signature))))
        return refuse(error, "is not signed with the key in --gateway-key");

    g_autoptr(json_t) head = decode_json(parts[0]);
    g_autoptr(json_t) claims = decode_json(parts[1]);
    /* The gateway signs sandboxes' own tokens with the same key. */
    if (!says(head, "alg", "EdDSA") || !says(head, "typ", "openshell-ext+jwt"))
        return refuse(error, "is not one for middleware");
    if (!check_claims(gateway, claims, now, error))
        return false;
    const char *sandbox = json_get_string(claims, "sandbox_id");
    bool supervisor = says(claims, "caller_kind", "supervisor") && sandbox;
    if (!supervisor && !says(claims, "caller_kind", "gateway"))
        return refuse(error, "is neither a gateway's nor a supervisor's");
    *ret_sandbox = supervisor ? g_strdup(sandbox) : NULL;
    return true;
}
