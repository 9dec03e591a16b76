#include "base/offline.h"

bool offline_is_on(void)
{
    const char *value = g_getenv(OFFLINE_VARIABLE);
    return value && *value && !g_str_equal(value, "0");
}

bool offline_check(const char *action, GError **error)
{
    return !offline_is_on() ||
           fail(error, "offline.denied",
                OFFLINE_VARIABLE " is set, so kosa8 will not %s\n"
                                 "To go online, unset it and run `kosa8 daemon stop`.",
                action);
}
