#include "cli/report.h"

#include <unistd.h>

#include "cli/approval.h"
#include "cli/client.h"
#include "cli/output.h"
#include "cli/print.h"

bool args_set_text(json_t *args, const char *key, const char *text, GError **error)
{
    return !text || json_object_set_new(args, key, json_string(text)) == 0 ||
           fail(error, "usage.invalid", "the %s \"%s\" is not UTF-8 text", key, text);
}

void args_set_flag(json_t *args, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(args, key, json_true());
}

bool report_result(const Invocation *call, const json_t *result, const char *key)
{
    if (result && call->json)
        print_json(result);
    else if (json_get_string(result, key))
        print_line("%s", json_get_string(result, key));
    return result != NULL;
}

bool report_listing(Invocation *call, const char *path_format, size_t arg_count,
                    const Listing *listing, GError **error)
{
    bool quiet = false, all = false;
    const Option options[] = {
        { "quiet", 'q', OPTION_FLAG, &quiet, NULL, "Print only the first column" },
        { "all", 'a', OPTION_FLAG, &all, NULL, "Changes nothing: all are always listed" },
        { 0 },
    };
    if (!command_parse(call, options, arg_count, arg_count, error))
        return false;
    g_autofree char *path = client_path(path_format, call->args[0]);
    g_autoptr(json_t) result = client_call("GET", path, NULL, error);
    if (!result || call->json)
        return report_result(call, result, listing->key);

    g_autoptr(Table) table = listing->new_table();
    const json_t *entries = json_object_get(result, listing->list);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        if (quiet)
            report_result(call, json_array_get(entries, i), listing->key);
        else
            listing->add_row(table, json_array_get(entries, i));
    }
    if (!quiet)
        table_print(table);
    return true;
}

static void act_on_each(Invocation *call, NamedAction *action, const json_t *args)
{
    for (const char *const *name = call->args; *name; name++) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) result = action(*name, args, &failure);
        if (approval_was_rehearsed(failure))
            continue;
        if (!result) {
            print_error(failure);
            call->exit_status = MAX(call->exit_status, exit_status_for(call->command, failure));
        } else if (call->json) {
            print_json_line(result);
        } else {
            print_line("%s", *name);
        }
    }
}

bool report_each(Invocation *call, NamedAction *action, const Option *flag, const char *flag_key,
                 GError **error)
{
    bool given = false;
    Option options[] = { flag ? *flag : (Option){ 0 }, { 0 } };
    options[0].value = &given;
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    g_autoptr(json_t) args = json_object();
    args_set_flag(args, flag_key, given);
    act_on_each(call, action, args);
    return true;
}

bool report_removals(Invocation *call, NamedAction *action, const char *force_help, GError **error)
{
    bool force = false, wipe = false;
    const Option options[] = {
        { "force", 'f', OPTION_FLAG, &force, NULL, force_help },
        { "wipe", 0, OPTION_FLAG, &wipe, NULL,
          "Destroy its keys, overwrite its files, and verify" },
        { 0 },
    };
    if (!command_parse(call, options, 1, ANY_NUMBER, error))
        return false;
    g_autoptr(json_t) args = json_object();
    args_set_flag(args, "force", force);
    args_set_flag(args, "wipe", wipe);
    act_on_each(call, action, args);
    return true;
}

bool report_inspection(Invocation *call, const char *path_format, GError **error)
{
    if (!command_parse(call, NULL, 1, 1, error))
        return false;
    g_autofree char *path = client_path(path_format, call->args[0]);
    g_autoptr(json_t) result = client_call("GET", path, NULL, error);
    if (result)
        print_json(result);
    return result != NULL;
}

typedef struct {
    const char *method, *route;
    const json_t *args;
} Download;

static bool download_to(int fd, void *context, GError **error)
{
    const Download *download = context;
    return client_fetch_file_by(download->method, download->route, download->args, fd, error);
}

bool report_download(const Invocation *call, const char *method, const char *route,
                     const json_t *args, const char *output, GError **error)
{
    Download download = { method, route, args };
    if (approval_is_rehearsal())
        return download_to(-1, &download, error);
    if (output && !g_str_equal(output, "-"))
        return output_to_path(output, download_to, &download, error);
    if (isatty(STDOUT_FILENO))
        return command_misused(call, error, "an archive is not for a terminal; give -o FILE");
    return download_to(STDOUT_FILENO, &download, error);
}
