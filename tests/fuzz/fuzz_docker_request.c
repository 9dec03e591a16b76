/* The same bytes as a request's target, as filters, and as the body of a create. */
#include "docker/container/translate.h"
#include "docker/filters.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *target = g_strndup(size ? (const char *)bytes : "", size), *path = NULL;
    g_autoptr(json_t) query = NULL, body = json_parse(bytes, size, NULL), warnings = json_array();
    if (call_parse_target(target, &(unsigned){ 0 }, &path, &query, NULL))
        g_assert_true(g_utf8_validate(path, -1, NULL));
    g_autoptr(json_t) filters = filters_parse(body, " label label! until ", NULL);
    filters_pass_common(filters, body, 0);

    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) accepted = translate_accept(body, &error);
    /* An image's config is a stranger's, and may have any form. */
    if (accepted)
        translate_inherit(json_object_get(accepted, "Config"), json_object_get(body, "Labels"));
    g_autoptr(json_t) create = accepted ? translate_create(accepted, warnings, &error) : NULL;
    g_assert_true(!create != !error);
    return 0;
}
