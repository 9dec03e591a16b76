/* A kit that parses can be used; one that does not has an error that says where. */
#include "sandbox/kit.h"

static bool all_set(const char *variable)
{
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup((const char *)bytes, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Kit) kit = kit_parse("kit", text ? text : "", &error);
    if (!kit) {
        g_assert_true(error_is(error, "kit.invalid") && g_str_has_prefix(error->message, "kit:"));
        return 0;
    }
    g_autoptr(json_t) request = json_object();
    g_assert_true(kit_amend_request(kit, all_set, request, NULL));
    g_free(kit_image_name(kit, "digest", 0));
    return 0;
}
