#include "cli/approval/request.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/approval/show.h"
#include "cli/client.h"
#include "cli/key.h"
#include "cli/print.h"

ApprovalRecord *request_file_read(const char *path, GError **error)
{
    g_autofree char *text = file_read_text(path, APPROVAL_MAX_FILE_SIZE, error);
    if (!text)
        return NULL;
    g_autoptr(json_t) json = json_parse(text, strlen(text), NULL);
    ApprovalRecord *record = approval_record_parse(json, error);
    if (!record) {
        g_autofree char *name = text_escape(path, -1);
        g_prefix_error(error, "%s: ", name);
    }
    return record;
}

/* Others must read it, so it is not made private as our own files are. */
bool request_file_write(const char *path, const ApprovalRecord *record, GError **error)
{
    g_autofree char *json = json_dumps(record->json, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    g_autofree char *text = g_strconcat(json, "\n", NULL);
    if (strlen(text) > APPROVAL_MAX_FILE_SIZE)
        return fail(error, "approval.too_large",
                    "the request would be over %d KiB\nAsk for less at a time.",
                    APPROVAL_MAX_FILE_SIZE >> 10);
    g_autoptr(GError) failure = NULL;
    return g_file_set_contents(path, text, -1, &failure) ||
           fail(error, "host.io",
                "cannot write %s: %s\nName a file in a folder that you can write.", path,
                failure->message);
}

/* A slip such as `--request-approval my.key` must not cost the file. */
static bool check_replaceable(const char *path, GError **error)
{
    struct stat status;
    if (stat(path, &status) < 0 || (S_ISREG(status.st_mode) && status.st_size == 0))
        return true;
    g_autoptr(ApprovalRecord) old = S_ISREG(status.st_mode) ? request_file_read(path, NULL) : NULL;
    return old || fail(error, "file.exists",
                       "%s exists, and is not an earlier request\nName another file.", path);
}

bool request_write(const Invocation *call, const RequestOptions *options, const json_t *described,
                   GError **error)
{
    g_autoptr(json_t) steps = json_array(), disclosures = json_array();
    int64_t needed = 0;
    for (size_t i = 0; i < json_array_size(described); i++) {
        const json_t *each = json_array_get(described, i);
        json_array_append(steps, json_object_get(each, "step"));
        json_array_append(disclosures, json_object_get(each, "disclosure"));
        needed = MAX(needed, json_get_integer(each, "needed", 0));
    }
    g_autoptr(Key) key =
        check_replaceable(options->path, error) ? cli_open_private_key(options->key, error) : NULL;
    if (!key)
        return false;
    g_autofree char *route = client_path("/v1/approvals/terms/%s", key_id(key));
    g_autoptr(json_t) terms = client_call("GET", route, NULL, error);
    if (!terms)
        return false;
    int64_t longest = json_get_integer(terms, "valid_ms", 0);
    if (options->valid_ms > longest)
        return command_misused(
            call, error, "the policy lets a request last at most %" G_GINT64_FORMAT " seconds",
            longest / 1000);
    const ApprovalDraft draft = { json_object_get(terms, "host"),
                                  steps,
                                  json_get_string(terms, "requester"),
                                  options->reason,
                                  options->valid_ms ? options->valid_ms : longest,
                                  disclosures };
    g_autoptr(ApprovalRecord) record = approval_record_new(&draft, key, error);
    if (!record || !request_file_write(options->path, record, error))
        return false;

    request_show(record, call->json);
    print_notice("nothing was done. Have %d %s run `kosa8 approval sign %s --key KEY`, and then "
                 "run `kosa8 approval submit %s`",
                 (int)needed, needed == 1 ? "approver" : "approvers", options->path, options->path);
    return true;
}
