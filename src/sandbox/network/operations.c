#include "sandbox/network/operations.h"

#include "sandbox/core/conformity.h"
#include "sandbox/lifecycle/habits.h"

json_t *sandbox_egress(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    return sandbox ? network_report(sandbox_network(sandbox)) : NULL;
}

json_t *sandbox_change_egress(Engine *engine, const char *name, const json_t *args, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_find(engine, name, error);
    if (!sandbox || !conformity_check_egress(engine, args, error))
        return NULL;
    Network *network = sandbox_network(sandbox);
    g_autoptr(Channel) channel = sandbox_channel(sandbox, NULL);
    bool prepare = false;
    bool changed = network_change(network, args, channel != NULL, &prepare, error);
    /* It is woken only if it must be, since it runs under the old rules until the change. */
    if (!changed && prepare && (channel = habits_use(sandbox, NULL))) {
        g_clear_error(error);
        changed = network_change(network, args, true, &prepare, error);
    }
    if (!changed || !sandbox_save(sandbox, error) ||
        (prepare && !network_prepare_guest(network, channel, error)))
        return NULL;
    return network_report(network);
}
