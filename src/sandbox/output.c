#include "sandbox/output.h"

#include <poll.h>

#include "sandbox/output_file.h"

struct OutputReader {
    Sandbox *sandbox;
    OutputCursor *cursor;
    Channel *channel; /* while following a sandbox that runs */
    size_t allowance; /* otherwise a busy sandbox could keep a slow client reading for ever */
};

void output_follow(Channel *channel, const char *folder)
{
    channel_follow_log(channel, output_append, folder);
}

OutputReader *output_open(Sandbox *sandbox, const json_t *args, GError **error)
{
    static const Field fields[] = { { "follow", FIELD_BOOLEAN }, { "tail", FIELD_INTEGER }, { 0 } };
    if (!json_check_fields(args, fields, error))
        return NULL;
    if (json_get_integer(args, "tail", 0) < 0)
        return fail_null(error, "logs.invalid", "\"tail\" must not be negative");
    OutputCursor *cursor =
        output_cursor_new(sandbox_folder(sandbox), json_get_integer(args, "tail", -1), error);
    if (!cursor)
        return NULL;

    bool follow = json_get_bool(args, "follow");
    OutputReader *reader = g_new(OutputReader, 1);
    *reader = (OutputReader){
        .sandbox = sandbox_ref(sandbox),
        .cursor = cursor,
        .channel = follow ? sandbox_channel(sandbox, NULL) : NULL,
        .allowance = follow ? SIZE_MAX : 2 * OUTPUT_FILE_MAX_SIZE,
    };
    return reader;
}

void output_reader_free(OutputReader *reader)
{
    if (!reader)
        return;
    output_cursor_free(reader->cursor);
    channel_unref(reader->channel);
    sandbox_unref(reader->sandbox);
    g_free(reader);
}

/* A rewind gives the sandbox another channel; a stop or a crash does not. */
static void follow_next_channel(OutputReader *reader)
{
    g_autoptr(Channel) ended = g_steal_pointer(&reader->channel);
    g_autoptr(Channel) next = sandbox_channel(reader->sandbox, NULL);
    if (next != ended)
        reader->channel = g_steal_pointer(&next);
}

ssize_t output_read(OutputReader *reader, void *bytes, size_t capacity, int client, GError **error)
{
    for (;;) {
        ssize_t size =
            output_cursor_read(reader->cursor, bytes, MIN(capacity, reader->allowance), error);
        if (size != 0 || !reader->channel) {
            reader->allowance -= (size_t)MAX(size, 0);
            return size;
        }
        struct pollfd fds[] = { { client, 0 },
                                { channel_end_fd(reader->channel), 0 },
                                { output_cursor_fd(reader->cursor), POLLIN } };
        if (poll(fds, G_N_ELEMENTS(fds), -1) <= 0)
            continue;
        if (fds[0].revents)
            return 0;
        if (fds[1].revents)
            follow_next_channel(reader);
    }
}
