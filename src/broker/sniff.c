#include "broker/sniff.h"

#include "base/writer.h"
#include "http/syntax.h"

#define TLS_FIRST_RECORD_TYPE 20
#define TLS_ALERT 21
#define TLS_ALERT_SIZE 2
#define TLS_HANDSHAKE 22
#define TLS_LAST_RECORD_TYPE 24
#define TLS_MAJOR_VERSION 3
#define TLS_CLIENT_HELLO 1
#define TLS_VERSION_AND_RANDOM_SIZE 34
#define TLS_SERVER_NAME 0
#define TLS_HOST_NAME 0

/* RFC 6066 3. A second name could be the one that the server reads, so it is refused. */
static bool parse_server_name(Reader extension, char *ret)
{
    Reader list, name;
    uint8_t type;
    return reader_prefixed(&extension, 2, &list) && extension.left == 0 &&
           reader_u8(&list, &type) && type == TLS_HOST_NAME && reader_prefixed(&list, 2, &name) &&
           list.left == 0 &&
           (egress_name_normalize(name, ret) ||
            /* Some clients send an address, though they should not. */
            (reader_to_string(name, ret, EGRESS_NAME_SIZE) &&
             egress_address_parse(ret, &(uint32_t){ 0 })));
}

/* RFC 8446 4.1.2. */
static bool parse_client_hello(Reader hello, char *ret_name)
{
    Reader session, ciphers, compression, extensions = { 0 };
    if (!reader_skip(&hello, TLS_VERSION_AND_RANDOM_SIZE) ||
        !reader_prefixed(&hello, 1, &session) || !reader_prefixed(&hello, 2, &ciphers) ||
        !reader_prefixed(&hello, 1, &compression) ||
        (hello.left && !reader_prefixed(&hello, 2, &extensions)) || hello.left)
        return false;
    while (extensions.left) {
        uint16_t type;
        Reader extension;
        if (!reader_be16(&extensions, &type) || !reader_prefixed(&extensions, 2, &extension))
            return false;
        if (type == TLS_SERVER_NAME && (*ret_name || !parse_server_name(extension, ret_name)))
            return false;
    }
    return true;
}

static SniffKind classify_tls(Reader records, char *ret_name)
{
    g_autofree uint8_t *buffer = g_malloc(records.left);
    Writer handshake = writer_into(buffer, records.left);
    for (;;) {
        uint8_t type;
        Reader fragment, hello;
        if (!reader_u8(&records, &type))
            return SNIFF_INCOMPLETE;
        if (type != TLS_HANDSHAKE)
            return SNIFF_MALFORMED;
        if (!reader_skip(&records, 2) || !reader_prefixed(&records, 2, &fragment))
            return SNIFF_INCOMPLETE;
        writer_bytes(&handshake, fragment.at, fragment.left);

        Reader message = reader_of(buffer, handshake.size);
        if (!reader_u8(&message, &type) || type != TLS_CLIENT_HELLO)
            return SNIFF_MALFORMED;
        if (reader_prefixed(&message, 3, &hello))
            return message.left == 0 && parse_client_hello(hello, ret_name) ? SNIFF_TLS
                                                                            : SNIFF_MALFORMED;
    }
}

static bool is_blank(uint8_t byte)
{
    return g_ascii_isspace(byte) || byte == '\v';
}

static void skip_blanks(Reader *text)
{
    uint8_t byte;
    for (Reader rest = *text; reader_u8(&rest, &byte) && is_blank(byte);)
        *text = rest;
}

static bool is_common_method(Reader word)
{
    static const char *const methods[] = { "GET",     "HEAD",    "POST",  "PUT",  "DELETE",
                                           "OPTIONS", "CONNECT", "PATCH", "TRACE" };
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        if (reader_equals(word, methods[i]))
            return true;
    return false;
}

static bool mentions_http(Reader line)
{
    char word[sizeof "HTTP/"] = { 0 };
    do {
        Reader rest = line;
        if (reader_copy(&rest, word, sizeof word - 1) && g_ascii_strcasecmp(word, "HTTP/") == 0)
            return true;
    } while (reader_skip(&line, 1));
    return false;
}

/* Errs towards HTTP: whatever a lenient server would take for a request must meet our parser. */
static SniffKind classify_text(Reader text)
{
    skip_blanks(&text);
    Reader method = reader_of(text.at, 0), line;
    for (uint8_t byte;; method.left++) {
        Reader rest = text;
        if (!reader_u8(&rest, &byte))
            return SNIFF_UNDECIDED;
        if (is_blank(byte))
            break;
        /* Our parser refuses a longer method, but servers take a token of any length. */
        if (method.left < HTTP_MAX_METHOD_LENGTH ? !g_ascii_isgraph(byte)
                                                 : !http_is_token(reader_of(text.at, 1)))
            return SNIFF_OTHER;
        text = rest;
    }
    if (!reader_until(&text, '\n', &line))
        return is_common_method(method) ? SNIFF_INCOMPLETE : SNIFF_UNDECIDED;
    /* HTTP/0.9 has no version, but may name a host in its target. */
    bool ancient = is_common_method(method) && line.left && memmem(line.at, line.left, "://", 3);
    return ancient || mentions_http(line) ? SNIFF_HTTP : SNIFF_OTHER;
}

/* Servers may ignore a record's version (RFC 8446 5.1), and some skip a warning before a hello. */
static SniffKind classify_odd_record(Reader bytes, char *ret_name)
{
    Reader start = bytes;
    uint8_t type, first;
    uint16_t size;
    if (!reader_u8(&start, &type) || (type != TLS_HANDSHAKE && type != TLS_ALERT))
        return SNIFF_OTHER;
    if (!reader_skip(&start, 2) || !reader_be16(&start, &size) || !reader_u8(&start, &first))
        return SNIFF_UNDECIDED;
    bool is_tls = type == TLS_ALERT ? size == TLS_ALERT_SIZE : first == TLS_CLIENT_HELLO;
    return is_tls ? classify_tls(bytes, ret_name) : SNIFF_OTHER;
}

SniffKind sniff_classify(Reader bytes, char ret_name[static EGRESS_NAME_SIZE])
{
    bytes.left = MIN(bytes.left, SNIFF_MAX_SIZE);
    *ret_name = '\0';

    Reader start = bytes;
    uint8_t type, major;
    SniffKind kind;
    if (!reader_u8(&start, &type) || type < TLS_FIRST_RECORD_TYPE || type > TLS_LAST_RECORD_TYPE)
        kind = classify_text(bytes);
    else if (!reader_u8(&start, &major))
        kind = SNIFF_UNDECIDED;
    else
        kind = (major == TLS_MAJOR_VERSION ? classify_tls : classify_odd_record)(bytes, ret_name);

    if (kind != SNIFF_TLS)
        *ret_name = '\0';
    return kind <= SNIFF_INCOMPLETE && bytes.left == SNIFF_MAX_SIZE ? SNIFF_MALFORMED : kind;
}
