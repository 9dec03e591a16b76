#include "daemon/secrets.h"

#include "sandbox/sandbox.h"

json_t *serve_secret(Request *request, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(request->engine, request->name, error);
    if (!sandbox)
        return NULL;
    g_autoptr(Secret) buffer = secret_new(SECRET_MAX_SIZE, error);
    size_t size = 0;
    if (!buffer || !http_read_body_into(request->connection, secret_bytes(buffer), SECRET_MAX_SIZE,
                                        &size, error))
        return NULL;
    g_autoptr(Secret) value = secret_from(secret_bytes(buffer), size, error);
    if (!value || !network_set_secret(sandbox_network(sandbox), request->item, value, error))
        return NULL;
    return json_pack("{s:s}", "secret", request->item);
}
