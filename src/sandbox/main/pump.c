/* Between a main process and its clients and log. A slow client holds it back, and loses nothing.
 */
#include <poll.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/lock.h"
#include "sandbox/main/state.h"
#include "sandbox/output_file.h"

#define PART_SIZE 16384
#define MAX_UNSENT ((size_t)256 << 10)

/* A line for each line, or for the start of one: "TIME STREAM F|P TEXT". */
static void keep_in_log(MainRun *run, ClientFrameType stream, Reader output)
{
    output_append(sandbox_folder(run->sandbox), output.at, output.left);
    g_autoptr(GString) records = g_string_new(NULL);
    int64_t now = g_get_real_time();
    while (output.left) {
        Reader line;
        bool full = reader_until(&output, '\n', &line);
        if (!full && !reader_take(&output, output.left, &line))
            break;
        g_string_append_printf(records, "%" G_GINT64_FORMAT " %d %c ", now, stream,
                               full ? 'F' : 'P');
        g_string_append_c(g_string_append_len(records, (const char *)line.at, (gssize)line.left),
                          '\n');
    }
    output_append(run->sandbox->main->folder, records->str, records->len);
}

static void hand_out(MainProcess *main, ClientFrameType stream, Reader output)
{
    LOCK_SCOPE(&main->lock);
    for (unsigned i = 0; i < main->listeners->len; i++) {
        MainListener *listener = main->listeners->pdata[i];
        if (listener->wants_output && !listener->finished) {
            client_frame_put(&listener->frames, stream, output.at, output.left);
            eventfd_write(listener->bell, 1);
        }
    }
}

/* Returns whether every client has room for more output. */
static bool feed(MainRun *run)
{
    MainProcess *main = run->sandbox->main;
    LOCK_SCOPE(&main->lock);
    Reader input = byte_queue_view(&main->input);
    size_t taken = main->run == run ? channel_stream_offer(run->stream, input.at, input.left) : 0;
    byte_queue_drop(&main->input, taken);
    if (taken)
        main_ring_listeners(main);
    if (main->input_ended && main->input.size == 0)
        channel_stream_close_input(run->stream);
    for (unsigned i = 0; i < main->listeners->len; i++) {
        const MainListener *listener = main->listeners->pdata[i];
        if (!listener->finished && listener->frames.size >= MAX_UNSENT)
            return false;
    }
    return true;
}

void main_pump(MainRun *run)
{
    uint8_t part[PART_SIZE];
    g_autoptr(GError) error = NULL;
    if (!folder_make(run->sandbox->main->folder, &error))
        g_message("a main process will have no log: %s", error->message);
    for (;;) {
        eventfd_t rings;
        eventfd_read(run->bell, &rings);
        channel_stream_rearm(run->stream);
        size_t size = 0;
        ChannelEvent event = feed(run) || channel_stream_is_over(run->stream)
                                 ? channel_stream_take(run->stream, part, sizeof part, &size)
                                 : CHANNEL_NOTHING;
        if (event == CHANNEL_END)
            return;
        if (event == CHANNEL_NOTHING) {
            struct pollfd fds[] = { { run->bell, POLLIN },
                                    { channel_stream_fd(run->stream), POLLIN } };
            poll(fds, G_N_ELEMENTS(fds), -1);
        } else if (size) {
            ClientFrameType stream =
                event == CHANNEL_STDERR ? CLIENT_FRAME_STDERR : CLIENT_FRAME_STDOUT;
            keep_in_log(run, stream, reader_of(part, size));
            hand_out(run->sandbox->main, stream, reader_of(part, size));
        }
    }
}
