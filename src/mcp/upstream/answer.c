#include "mcp/upstream/answer.h"

#include "http/syntax.h"

#define STATUS_DIGITS 3

void mcp_answer_clear(McpAnswer *answer)
{
    mcp_lines_clear(&answer->lines);
    byte_queue_clear(&answer->data);
}

static unsigned read_status(Reader line)
{
    Reader version;
    unsigned status = 0;
    if (!reader_until(&line, ' ', &version))
        return 0;
    for (uint8_t digit, i = 0; i < STATUS_DIGITS; i++) {
        if (!reader_u8(&line, &digit) || !g_ascii_isdigit(digit))
            return 0;
        status = status * 10 + (unsigned)(digit - '0');
    }
    return status;
}

static void read_head_line(McpAnswer *answer, Reader line)
{
    Reader name, rest = line;
    if (line.left == 0)
        answer->in_body = answer->status >= 200;
    else if (reader_literal(&rest, "HTTP/"))
        answer->status = read_status(rest);
    if (!reader_until(&line, ':', &name))
        return;
    Reader value = http_trim(line);
    if (http_equals_any_case(name, "content-type"))
        answer->is_events = reader_literal(&value, "text/event-stream");
    if (http_equals_any_case(name, "mcp-session-id") &&
        (!reader_to_string(value, answer->session, sizeof answer->session) ||
         !http_is_value(value) || !g_str_is_ascii(answer->session)))
        *answer->session = '\0';
}

/* The body of a failure need not be JSON, since the status tells the story. */
static bool take_data(McpAnswer *answer, json_t **ret, GError **error)
{
    Reader data = byte_queue_view(&answer->data);
    g_autoptr(GError) cause = NULL;
    *ret = data.left ? mcp_parse(data, &cause) : NULL;
    byte_queue_drop(&answer->data, data.left);
    return !cause || answer->status != 200 ||
           fail(error, "server.damaged", "the server sent %s", cause->message);
}

static void read_body_line(McpAnswer *answer, Reader line)
{
    if (answer->is_events && !reader_literal(&line, "data:"))
        return;
    line = http_trim(line);
    byte_queue_add(&answer->data, line.at, line.left);
    byte_queue_add(&answer->data, "\n", line.left > 0);
}

bool mcp_answer_next(McpAnswer *answer, bool ended, json_t **ret, GError **error)
{
    *ret = NULL;
    mcp_lines_add(&answer->lines, "\n", ended);
    Reader line;
    for (LineState state; !*ret && (state = mcp_lines_next(&answer->lines, &line)) != LINE_NONE;) {
        if (state == LINE_TOO_LONG || answer->data.size > MCP_MAX_ANSWER_SIZE)
            return fail(error, "server.too_large", "the server sent a message of over %zu MiB",
                        MCP_MAX_ANSWER_SIZE >> 20);
        if (!answer->in_body)
            read_head_line(answer, line);
        else if (line.left || !answer->is_events)
            read_body_line(answer, line);
        else if (!take_data(answer, ret, error))
            return false;
    }
    return *ret || !ended || take_data(answer, ret, error);
}
