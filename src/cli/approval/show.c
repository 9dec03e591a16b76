#include "cli/approval/show.h"

#include "cli/print.h"

static json_t *approver_keys(const ApprovalRecord *record)
{
    const json_t *approvers = json_object_get(record->json, "approvers");
    json_t *keys = json_array();
    for (size_t i = 0; i < json_array_size(approvers); i++)
        json_array_append_new(keys, json_string(approval_signer_key(json_array_get(approvers, i))));
    return keys;
}

static void show_arguments(const json_t *arguments)
{
    g_autoptr(GRegex) digest = g_regex_new(APPROVAL_CONCEALED_PREFIX "[0-9a-f]{64}", 0, 0, NULL);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)arguments, key, value) {
        g_autofree char *text = json_canonical(value);
        g_autofree char *shown = g_regex_replace_literal(digest, text, -1, 0, "(hidden)", 0, NULL);
        print_line("     Argument %s: %s", key, shown ? shown : text);
    }
}

static void show_in_full(const char *name, const json_t *value)
{
    g_autofree char *text = json_canonical(value);
    print_line("     In full, %s: %s", name, text);
}

static void show_disclosure(const ApprovalRecord *record, const json_t *step)
{
    g_autoptr(json_t) disclosure = approval_record_disclosure(record, step);
    if (!disclosure && json_get_string(step, "disclosure"))
        print_line("   ! This file does NOT show its command or rules. Ask the requester why.");
    json_object_del(disclosure, "salt");
    const char *name, *key;
    json_t *part, *value;
    json_object_foreach (disclosure, name, part) {
        if (!json_is_object(part))
            show_in_full(name, part);
        json_object_foreach (part, key, value) {
            g_autofree char *path = g_strconcat(name, ".", key, NULL);
            show_in_full(path, value);
        }
    }
}

static void show_step(const ApprovalRecord *record, size_t number, const json_t *step)
{
    const char *name = json_get_string(step, "name"), *agent = json_get_string(step, "agent");
    const char *item = json_get_string(step, "item");
    print_line("%s", "");
    print_line("%zu. %s%s%s%s%s (%s)%s%s", number, json_get_string(step, "action"), name ? " " : "",
               name ? name : "", item ? " " : "", item ? item : "", json_get_string(step, "class"),
               agent ? ", by the agent " : "", agent ? agent : "");
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(step, "effects"), i, each)
        print_line("   %c %s", g_str_equal(json_get_string(each, "class"), "contained") ? '-' : '!',
                   json_get_string(each, "text"));
    json_array_foreach (json_object_get(step, "bound"), i, each)
        print_line("     The %s %s: %s", json_get_string(each, "kind"),
                   json_get_string(each, "name"), json_get_string(each, "identity"));
    show_arguments(json_object_get(step, "arguments"));
    show_disclosure(record, step);
}

static void show_text(const ApprovalRecord *record, const char *requester_key, const json_t *keys)
{
    const json_t *request = record->request, *host = json_object_get(request, "host");
    const char *expires = json_get_string(request, "expires");
    g_autofree char *when = relative_time(expires);
    print_line("Request    %s", record->id);
    print_line("Requester  %s, with the key %.16s", json_get_string(request, "requester"),
               requester_key);
    print_line("Host       %s (%.16s)", json_get_string(host, "name"), json_get_string(host, "id"));
    print_line("%s    %s (%s)", record->expires > g_get_real_time() ? "Expires" : "EXPIRED",
               expires, when);
    if (*json_get_string(request, "reason"))
        print_line("Reason     in the requester's words: %s", json_get_string(request, "reason"));
    for (size_t i = 0; i < json_array_size(keys); i++)
        print_line("Approved   with the key %.16s", json_string_value(json_array_get(keys, i)));
    const json_t *steps = json_object_get(request, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        show_step(record, i + 1, json_array_get(steps, i));
}

void request_show(const ApprovalRecord *record, bool as_json)
{
    const char *requester_key = approval_signer_key(json_object_get(record->json, "requester"));
    g_autoptr(json_t) keys = approver_keys(record);
    if (!as_json) {
        show_text(record, requester_key, keys);
        return;
    }
    g_autoptr(json_t) shown = json_pack("{ss ss sO}", "id", record->id, "requester_key",
                                        requester_key, "approver_keys", keys);
    json_object_update_new(shown, json_deep_copy(record->request));
    size_t i;
    json_t *step;
    json_array_foreach (json_object_get(shown, "steps"), i, step)
        json_object_set_new(step, "disclosed", approval_record_disclosure(record, step));
    print_json(shown);
}
