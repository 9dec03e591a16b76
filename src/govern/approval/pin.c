#include "govern/approval/pin.h"

static _Thread_local const json_t *pins;

void pins_set(const json_t *bound)
{
    pins = bound;
}

static const char *pinned_identity(const char *kind, const char *name)
{
    for (size_t i = 0; i < json_array_size(pins); i++) {
        const json_t *pin = json_array_get(pins, i);
        if (g_strcmp0(json_get_string(pin, "kind"), kind) == 0 &&
            g_strcmp0(json_get_string(pin, "name"), name) == 0)
            return json_get_string(pin, "identity");
    }
    return NULL;
}

bool pin_exists(const char *kind, const char *name)
{
    return pinned_identity(kind, name) != NULL;
}

bool pin_check(const char *kind, const char *name, const char *identity, GError **error)
{
    const char *pinned = pinned_identity(kind, name);
    return !pinned || g_strcmp0(pinned, identity) == 0 ||
           fail(error, "approval.denied",
                "the %s %s has just changed, and is not the one that was approved\n"
                "Ask again, with --request-approval FILE --key KEY.",
                kind, name);
}
