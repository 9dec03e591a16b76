/* A Dockerfile, and each of its instructions, is either taken or refused with an error. */
#include "docker/build/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup(size ? (const char *)bytes : "", size);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) instructions = dockerfile_parse(text, &error);
    g_assert_true(!instructions != !error);
    g_autoptr(json_t) config = json_object(), variables = json_pack("{ss ss}", "A", "a b", "E", "");
    for (unsigned i = 0; instructions && i < instructions->len; i++) {
        g_autoptr(GError) problem = NULL;
        g_assert_true(config_apply(config, instructions->pdata[i], variables, &problem) ==
                      !problem);
        g_strfreev(instruction_words(instructions->pdata[i], variables, NULL));
    }
    return 0;
}
