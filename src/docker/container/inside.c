/* What needs one of the guest's tools: cp, export, diff, top and stats. The daemon passes archives
 * on without reading them. */
#include "docker/container/container.h"
#include "docker/container/survey.h"
#include "docker/endpoints.h"
#include "docker/inflate.h"
#include "docker/link.h"
#include "docker/values.h"

#define MAX_STAT_SIZE 8192
#define MAX_USAGE_LINE 1024
#define MAX_PROCESSES_SIZE ((size_t)1 << 20)
#define MAX_CHANGES_SIZE ((size_t)32 << 20)

static bool fail_garbled(GError **error)
{
    return fail(error, "guest.damaged",
                "the container's answer is not of the form that it must be, or lists too much");
}

/* Takes `words`, which may be NULL. */
static Link *open_tool(const Call *call, const json_t *container, const char *route, json_t *words,
                       GError **error)
{
    return link_open(call, "POST", container_name(container), route,
                     json_pack("{so*}", "args", words), error);
}

static char *absolute_path(const Call *call, GError **error)
{
    const char *path = call_text(call, "path");
    return path ? g_strconcat(*path == '/' ? "" : "/", path, NULL)
                : fail_null(error, "request.invalid", "no path was given");
}

/* *ret_rest is what came after it in the same frame. */
static json_t *read_stat(Link *link, const char *path, Reader *ret_rest, GError **error)
{
    g_autoptr(GByteArray) line = g_byte_array_new();
    while (line->len <= MAX_STAT_SIZE && link_next_data(link, ret_rest)) {
        Reader part = *ret_rest;
        bool whole = reader_until(ret_rest, '\0', &part);
        g_byte_array_append(line, part.at, (guint)part.left);
        json_t *stat = whole && line->len <= MAX_STAT_SIZE
                           ? survey_parse_stat(reader_of(line->data, line->len), path)
                           : NULL;
        if (whole && !stat)
            fail_garbled(error);
        if (whole)
            return stat;
    }
    if (line->len > MAX_STAT_SIZE || link_finish_tool(link, error))
        fail_garbled(error);
    return NULL;
}

static bool send_archive(Call *call, const char *path, const char *mode, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    g_autoptr(Link) link = container ? open_tool(call, container, "/archive/read",
                                                 json_pack("[ss]", path, mode), error)
                                     : NULL;
    Reader data;
    g_autoptr(json_t) stat = link ? read_stat(link, path, &data, error) : NULL;
    if (!stat)
        return false;
    g_autofree char *text = json_canonical(stat);
    g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
    g_autoptr(HttpHead) head = call_new_head(200, "application/x-tar");
    if (!http_header_add(head, "X-Docker-Container-Path-Stat", encoded, error))
        return false;
    if (g_str_equal(mode, "stat"))
        return link_finish_tool(link, error) && call_answer_with(call, head, "", error);
    if (!call_stream_with(call, head, error))
        return false;
    do
        if (data.left && !call_write(call, data.at, data.left, error))
            return false;
    while (link_next_data(link, &data));
    return link_let_tool_end(link, error);
}

bool docker_archive_read(Call *call, GError **error)
{
    g_autofree char *path = absolute_path(call, error);
    return path && send_archive(call, path,
                                g_str_equal(call->head->method, "HEAD") ? "stat" : "tree", error);
}

bool docker_container_export(Call *call, GError **error)
{
    return send_archive(call, "/", "root", error);
}

bool docker_archive_write(Call *call, GError **error)
{
    g_autofree char *path = absolute_path(call, error);
    g_autoptr(json_t) container = path ? container_find(call, call->name, error) : NULL;
    if (!container)
        return false;
    json_t *words = json_pack("[s]", path);
    if (call_flag(call, "noOverwriteDirNonDir"))
        json_array_append_new(words, json_string("--same-kind"));
    if (call_flag(call, "copyUIDGID"))
        json_array_append_new(
            words, json_sprintf("--owner=%s", text_or(container_main(container), "user", "0")));
    g_autoptr(Link) link = open_tool(call, container, "/archive/write", words, error);
    return link && inflate_copy(call_read_body, call, link_write_input, link, error) &&
           link_end_tool(link, error) && call_answer_empty(call, 200, error);
}

static json_t *ask_guest(const Call *call, const json_t *container, const char *route,
                         const char *word, size_t max_size, json_t *(*parse)(Reader),
                         GError **error)
{
    g_autoptr(Link) link = open_tool(call, container, route, json_pack("[s*]", word), error);
    g_autoptr(GBytes) text = link ? link_collect(link, max_size, error) : NULL;
    json_t *answer =
        text ? parse(reader_of(g_bytes_get_data(text, NULL), g_bytes_get_size(text))) : NULL;
    if (text && !answer)
        fail_garbled(error);
    return answer;
}

bool docker_container_changes(Call *call, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    return container && call_answer(call, 200,
                                    ask_guest(call, container, "/files/changes", "--workspace",
                                              MAX_CHANGES_SIZE, survey_parse_changes, error),
                                    error);
}

bool docker_container_top(Call *call, GError **error)
{
    const char *options = call_text(call, "ps_args");
    if (options && !g_str_equal(options, "-ef"))
        return fail_unsupported("options for ps", "Leave them out, or run ps with `docker exec`.",
                                error);
    g_autoptr(json_t) container = container_find(call, call->name, error);
    json_t *rows =
        container && (container_is_up(container) || container_check_running(container, error))
            ? ask_guest(call, container, "/processes", NULL, MAX_PROCESSES_SIZE,
                        survey_parse_processes, error)
            : NULL;
    return rows && call_answer(call, 200,
                               json_pack("{s[sssss] so}", "Titles", "UID", "PID", "PPID", "TIME",
                                         "CMD", "Processes", rows),
                               error);
}

/* Takes `sample`. */
static json_t *complete_sample(json_t *sample, const json_t *before, const json_t *container)
{
    g_autofree char *id = container_id(container);
    json_object_update_new(sample, json_pack("{ss so so so so}", "id", id, "name",
                                             json_sprintf("/%s", container_name(container)), "read",
                                             time_to_json(g_get_real_time()), "preread",
                                             time_to_json(time_in(before, "read")), "precpu_stats",
                                             object_or_empty(before, "cpu_stats")));
    return sample;
}

static bool send_samples(Call *call, const json_t *container, Link *link, GError **error)
{
    bool stream = !call_text(call, "stream") || call_flag(call, "stream");
    g_autoptr(json_t) before = NULL;
    g_autoptr(GByteArray) text = g_byte_array_new();
    for (Reader data, line; text->len <= MAX_USAGE_LINE && link_next_data(link, &data);) {
        g_byte_array_append(text, data.at, (guint)data.left);
        Reader rest = reader_of(text->data, text->len);
        while (reader_until(&rest, '\n', &line)) {
            json_t *sample = survey_parse_usage(line, json_get_integer(container, "cpus", 1));
            if (!sample)
                return fail_garbled(error);
            complete_sample(sample, before, container);
            if (!stream && (before || call_flag(call, "one-shot")))
                return call_answer(call, 200, sample, error);
            json_decref(before);
            before = sample;
            if (stream && !call_send(call, json_incref(sample), error))
                return false;
        }
        g_byte_array_remove_range(text, 0, text->len - (guint)rest.left);
    }
    return call->answered || fail_garbled(error);
}

bool docker_container_stats(Call *call, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    if (container && !container_is(container, "running"))
        return call_answer(call, 200, complete_sample(json_object(), NULL, container), error);
    g_autoptr(Link) link = container ? open_tool(call, container, "/usage", NULL, error) : NULL;
    if (!link)
        return false;
    bool sent = send_samples(call, container, link, error);
    link_let_tool_end(link, NULL);
    return sent;
}
