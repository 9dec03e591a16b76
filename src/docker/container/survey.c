#include "docker/container/survey.h"

#include <sys/stat.h>

#include "base/text.h"
#include "docker/values.h"

#define PROCESS_COLUMNS 5
#define MAX_COUNTER (INT64_MAX / 100000)

/* Clients print these as they are. */
static json_t *plain_text(Reader text)
{
    g_autofree char *escaped =
        text_escape(text.left ? (const char *)text.at : "", (gssize)text.left);
    return json_string(escaped);
}

static Reader next_field(Reader *text, uint8_t separator)
{
    Reader field = *text;
    if (!reader_until(text, separator, &field))
        *text = (Reader){ 0 };
    return field;
}

static bool take_numbers(Reader *line, json_int_t *ret, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char digits[24];
        guint64 value;
        if (!reader_to_string(next_field(line, ' '), digits, sizeof digits) ||
            !g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT64, &value, NULL))
            return false;
        ret[i] = (json_int_t)MIN(value, (guint64)MAX_COUNTER);
    }
    return true;
}

/* As Go's os.FileMode has it. */
static json_int_t go_mode(mode_t mode)
{
    uint32_t type = S_ISDIR(mode)    ? 1U << 31
                    : S_ISLNK(mode)  ? 1U << 27
                    : S_ISBLK(mode)  ? 1U << 26
                    : S_ISCHR(mode)  ? 1U << 26 | 1U << 21
                    : S_ISFIFO(mode) ? 1U << 25
                    : S_ISSOCK(mode) ? 1U << 24
                                     : 0;
    return type | (mode & S_ISUID ? 1U << 23 : 0) | (mode & S_ISGID ? 1U << 22 : 0) |
           (mode & S_ISVTX ? 1U << 20 : 0) | (mode & 0777);
}

json_t *survey_parse_stat(Reader line, const char *path)
{
    json_int_t numbers[3];
    if (!take_numbers(&line, numbers, G_N_ELEMENTS(numbers)))
        return NULL;
    g_autofree char *name = g_path_get_basename(path);
    return json_pack("{ss sI sI so so}", "name", name, "mode", go_mode((mode_t)numbers[0]), "size",
                     numbers[1], "mtime",
                     time_to_json(MIN(numbers[2], INT64_MAX / G_USEC_PER_SEC) * G_USEC_PER_SEC),
                     "linkTarget", plain_text(line));
}

json_t *survey_parse_processes(Reader text)
{
    g_autoptr(json_t) rows = json_array();
    for (Reader line; reader_until(&text, '\n', &line);) {
        if (json_array_size(rows) == SURVEY_MAX_PROCESSES)
            return NULL;
        json_t *row = json_array();
        for (size_t i = 0; i < PROCESS_COLUMNS; i++)
            json_array_append_new(row, plain_text(next_field(&line, '\t')));
        json_array_append_new(rows, row);
    }
    return g_steal_pointer(&rows);
}

json_t *survey_parse_changes(Reader text)
{
    g_autoptr(json_t) changes = json_array();
    for (Reader record; reader_until(&text, '\0', &record);) {
        int kind = reader_literal(&record, "C ")   ? 0
                   : reader_literal(&record, "A ") ? 1
                   : reader_literal(&record, "D ") ? 2
                                                   : -1;
        if (kind < 0 || json_array_size(changes) == SURVEY_MAX_CHANGES)
            return NULL;
        json_array_append_new(changes,
                              json_pack("{si so}", "Kind", kind, "Path", plain_text(record)));
    }
    return g_steal_pointer(&changes);
}

json_t *survey_parse_usage(Reader line, int64_t cpus)
{
    enum {
        BUSY_US,
        UPTIME_US,
        MEMORY,
        MEMORY_LIMIT,
        PROCESSES,
        RECEIVED,
        RECEIVED_PACKETS,
        SENT,
        SENT_PACKETS,
        READ,
        WRITTEN,
        COUNT
    };
    json_int_t n[COUNT];
    if (!take_numbers(&line, n, COUNT))
        return NULL;
    json_int_t online = CLAMP(cpus, 1, 100);
    return json_pack("{s{s{sI} sI sI} s{sI sI} s{sI} s{s{sI sI sI sI}} s{s[{ss sI}{ss sI}]}}",
                     "cpu_stats", "cpu_usage", "total_usage", n[BUSY_US] * 1000, "system_cpu_usage",
                     n[UPTIME_US] * 1000 * online, "online_cpus", online, "memory_stats", "usage",
                     n[MEMORY], "limit", n[MEMORY_LIMIT], "pids_stats", "current", n[PROCESSES],
                     "networks", "eth0", "rx_bytes", n[RECEIVED], "rx_packets", n[RECEIVED_PACKETS],
                     "tx_bytes", n[SENT], "tx_packets", n[SENT_PACKETS], "blkio_stats",
                     "io_service_bytes_recursive", "op", "read", "value", n[READ], "op", "write",
                     "value", n[WRITTEN]);
}
