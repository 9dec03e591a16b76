#include "daemon/licence.h"

#include "base/text.h"
#include "govern/licence_file.h"
#include "sandbox/core/state.h"

static json_t *report_today(const json_t *record, GError **error)
{
    g_autofree char *now = text_format_time(g_get_real_time());
    return licence_report(record, now, error);
}

json_t *serve_licence(Request *request, GError **error)
{
    if (!json_check_fields(request->args, (const Field[]){ { 0 } }, error))
        return NULL;
    if (!licence_file_exists(request->engine->home))
        return licence_report_absent();
    g_autoptr(GError) problem = NULL;
    g_autoptr(json_t) record = licence_file_read(request->engine->home, &problem);
    json_t *report = record ? report_today(record, &problem) : NULL;
    return report ? report : licence_report_invalid(problem);
}

/* A renewal needs no key, as long as the licence that it replaces verifies. */
static Key *find_issuer(const Request *request, GError **error)
{
    const char *pem = json_get_string(request->args, "issuer");
    if (pem)
        return key_parse_public(pem, error);
    g_autoptr(json_t) installed = licence_file_read(request->engine->home, NULL);
    g_autoptr(json_t) report = installed ? report_today(installed, NULL) : NULL;
    return report ? key_parse_public(json_get_string(installed, "issuer"), error)
                  : fail_null(error, "trust.required",
                              "kosa8 knows no issuer of licences\nName the issuer's public key "
                              "with --trust KEY.pub.");
}

json_t *serve_licence_install(Request *request, GError **error)
{
    static const Field fields[] = { { "licence", FIELD_STRING, true },
                                    { "signature", FIELD_OBJECT, true },
                                    { "issuer", FIELD_STRING },
                                    { 0 } };
    g_autoptr(Key) issuer =
        json_check_fields(request->args, fields, error) ? find_issuer(request, error) : NULL;
    if (!issuer)
        return NULL;
    g_autoptr(json_t) record = licence_record(json_get_string(request->args, "licence"),
                                              json_object_get(request->args, "signature"), issuer);
    g_autoptr(json_t) report = report_today(record, error);
    return report && licence_file_write(request->engine->home, record, error)
               ? g_steal_pointer(&report)
               : NULL;
}
