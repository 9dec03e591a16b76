/* A licence's text, and a record as an evidence package carries it. */
#include "govern/licence.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *text = g_strndup(size ? (const char *)bytes : "", size);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) licence = licence_parse("licence", text, &error);
    g_assert_true(licence ? json_get_string(licence, "starts") != NULL
                          : error_is(error, "licence.invalid"));

    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) record = json_parse(text, strlen(text), NULL);
    g_autoptr(json_t) report = licence_report(record, "2026-06-01T00:00:00Z", &problem);
    if (!report)
        report = licence_report_invalid(problem);
    g_assert_nonnull(json_get_string(report, "summary"));
    return 0;
}
