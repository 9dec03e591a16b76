#include "daemon/access/tokens.h"

#include "daemon/access/presence.h"
#include "govern/token.h"
#include "sandbox/core/state.h"

static Store *store_of(const Request *request)
{
    return request->engine->depot->store;
}

json_t *serve_new_token(Request *request, GError **error)
{
    static const Field fields[] = { { "name", FIELD_STRING, true },
                                    { "ttl_ms", FIELD_INTEGER },
                                    { "grant", FIELD_OBJECT },
                                    { "role", FIELD_STRING },
                                    { 0 } };
    if (!json_check_fields(request->args, fields, error))
        return NULL;
    const json_t *grant = json_object_get(request->args, "grant");
    TokenRequest wanted = { json_get_string(request->args, "name"),
                            json_get_integer(request->args, "ttl_ms", TOKEN_DEFAULT_LIFE_MS),
                            json_is_object(grant) ? grant : NULL,
                            json_get_string(request->args, "role") };
    return token_issue(store_of(request), request->caller, &wanted, error);
}

json_t *serve_tokens(Request *request, GError **error)
{
    json_t *tokens = token_list(store_of(request), request->caller, error);
    return tokens ? json_pack("{so}", "tokens", tokens) : NULL;
}

json_t *serve_revoke_token(Request *request, GError **error)
{
    json_t *ids = token_revoke(store_of(request), request->caller, request->name, error);
    if (!ids)
        return NULL;
    presence_review(request->engine);
    return json_pack("{ss so}", "name", request->name, "revoked", ids);
}
