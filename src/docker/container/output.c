/* `docker logs` and `docker attach`. */
#include "docker/container/container.h"
#include "docker/endpoints.h"
#include "docker/link.h"
#include "docker/values.h"

typedef struct {
    Streams streams;
    bool timestamps;
    int64_t since, until;
    bool mid_line[2];
} LogView;

/* One record of the native log: "TIME STREAM F|P TEXT". False ends the log. */
static bool show_record(Call *call, LogView *view, Reader record)
{
    Reader digits;
    char number[24];
    if (!reader_until(&record, ' ', &digits) || !reader_to_string(digits, number, sizeof number))
        return true;
    int64_t time = g_ascii_strtoll(number, NULL, 10);
    bool errors = reader_literal(&record, "2 ");
    if (!errors && !reader_literal(&record, "1 "))
        return true;
    bool full = reader_literal(&record, "F ");
    if ((!full && !reader_literal(&record, "P ")) || time < view->since)
        return true;
    if (view->until && time > view->until)
        return false;

    g_autoptr(GString) line = g_string_new(NULL);
    if (view->timestamps && !view->mid_line[errors]) {
        g_autofree char *stamp = time_format(time);
        g_string_append_printf(line, "%s ", stamp);
    }
    view->mid_line[errors] = !full;
    g_string_append(g_string_append_len(line, (const char *)record.at, (gssize)record.left),
                    full ? "\n" : "");
    return streams_write(call, view->streams, errors ? CLIENT_FRAME_STDERR : CLIENT_FRAME_STDOUT,
                         reader_of(line->str, line->len));
}

static void show_log(Call *call, LogView *view, Link *link)
{
    ByteQueue text = { 0 };
    bool wanted = true;
    for (Reader data; wanted && link_next_data(link, &data);) {
        byte_queue_add(&text, data.at, data.left);
        Reader rest = byte_queue_view(&text), record;
        while (wanted && reader_until(&rest, '\n', &record))
            wanted = show_record(call, view, record);
        byte_queue_drop(&text, text.size - rest.left);
    }
    byte_queue_clear(&text);
}

static Streams streams_of(const Call *call, const json_t *container)
{
    return (Streams){ call_flag(call, "stdin"), call_flag(call, "stdout"),
                      call_flag(call, "stderr"), json_get_bool(container_main(container), "tty") };
}

static Link *open_log(const Call *call, const json_t *container, bool follow, int64_t tail,
                      GError **error)
{
    return link_open(call, "GET", container_name(container), "/main/log",
                     json_pack("{sb sI}", "follow", follow, "tail", (json_int_t)tail), error);
}

bool docker_container_logs(Call *call, GError **error)
{
    LogView view = { .timestamps = call_flag(call, "timestamps") };
    int64_t tail = -1;
    if (!call_time(call, "since", &view.since, error) ||
        !call_time(call, "until", &view.until, error) ||
        (g_strcmp0(call_text(call, "tail"), "all") != 0 &&
         !call_number(call, "tail", &tail, error)))
        return false;
    g_autoptr(json_t) container = container_find(call, call->name, error);
    if (!container)
        return false;
    view.streams = streams_of(call, container);
    if (!view.streams.output && !view.streams.errors)
        return fail(error, "request.invalid",
                    "no stream was chosen\nSet stdout=1, stderr=1 or both.");
    bool follow = call_flag(call, "follow") && (!view.until || view.until > g_get_real_time());
    g_autoptr(Link) link = open_log(call, container, follow, tail, error);
    if (!link || !call_stream(call, call_output_type(call, view.streams.tty), error))
        return false;
    show_log(call, &view, link);
    g_autoptr(json_t) denied =
        link->exit ? container_denials(call, container_name(container)) : NULL;
    streams_tell_denials(call, view.streams, denied);
    return true;
}

bool docker_container_attach(Call *call, GError **error)
{
    g_autoptr(json_t) container = container_find(call, call->name, error);
    if (!container ||
        (container_is(container, "paused") && !container_check_running(container, error)))
        return false;
    LogView view = { streams_of(call, container) };
    bool history = call_flag(call, "logs"), stream = call_flag(call, "stream");
    /* Following the log joins what was and what comes with no gap and nothing twice. */
    bool live = stream && (!history || view.streams.input || container_is(container, "created"));
    g_autoptr(json_t) config = container_config(container);
    g_autoptr(Link) link =
        live ? link_open(call, "POST", container_name(container), "/main/attach",
                         json_pack("{sb sb}", "stdin", view.streams.input, "close_stdin",
                                   json_get_bool(config, "StdinOnce")),
                         error)
             : NULL;
    if (live && !link)
        return false;
    g_autoptr(Link) log = history ? open_log(call, container, stream && !live, -1, error) : NULL;
    if ((history && !log) || !call_hijack(call, view.streams.tty, error))
        return false;
    if (log)
        show_log(call, &view, log);
    view.streams.input &= json_get_bool(config, "OpenStdin");
    if (link) {
        streams_relay(call, view.streams, link);
        streams_tell_denials(call, view.streams, json_object_get(link->exit, "denied"));
    }
    return true;
}
