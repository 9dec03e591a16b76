#include "base/error.h"

#include <errno.h>

#include "base/text.h"

/* `suffix` ends the cause. */
G_GNUC_PRINTF(4, 0)
static void set_error(GError **error, const char *code, const char *suffix, const char *format,
                      va_list arguments)
{
    if (!error)
        return;
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    char *fix = strchr(format, '\n') ? strrchr(text, '\n') : NULL;
    if (fix)
        *fix++ = '\0';

    g_autofree char *safe_cause = text_escape(text, -1);
    g_autofree char *safe_fix = text_escape(fix ? fix : "", -1);
    g_set_error(error, g_quark_from_string(code), 0, "%s%s%s%s", safe_cause, suffix,
                fix ? "\n" : "", safe_fix);
}

bool fail(GError **error, const char *code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_error(error, code, "", format, arguments);
    va_end(arguments);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int number = errno;
    bool full = number == ENOSPC || number == EDQUOT;
    const char *fix = full && !strchr(format, '\n')
                          ? "\nFree some disk space; `kosa8 system df` shows what kosa8 holds."
                          : "";
    g_autofree char *suffix = g_strdup_printf(": %s%s", g_strerror(number), fix);

    va_list arguments;
    va_start(arguments, format);
    set_error(error, full ? "disk.full" : "host.io", suffix, format, arguments);
    va_end(arguments);
    errno = number;
    return false;
}

const char *error_code(const GError *error)
{
    const char *domain = g_quark_to_string(error->domain);
    /* GLib's own domains, such as g-file-error-quark, have no dot. */
    return strchr(domain, '.') ? domain : "internal.failed";
}

bool error_is(const GError *error, const char *code)
{
    return error && g_str_equal(error_code(error), code);
}

char *error_cause(const GError *error)
{
    return g_strndup(error->message, strcspn(error->message, "\n"));
}

const char *error_fix(const GError *error)
{
    const char *newline = strchr(error->message, '\n');
    return newline ? newline + 1 : NULL;
}

int error_http_status(const GError *error)
{
    static const struct {
        const char *kind;
        int status;
    } kinds[] = {
        { ".invalid", 400 }, { ".denied", 403 },   { ".required", 403 },  { ".not_found", 404 },
        { ".exists", 409 },  { ".conflict", 409 }, { ".too_large", 413 }, { ".damaged", 422 },
        { ".busy", 503 },    { ".timeout", 504 },  { ".full", 507 },      { ".incompatible", 422 },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_has_suffix(error_code(error), kinds[i].kind))
            return kinds[i].status;
    return 500;
}
