#include <curl/curl.h>

#include "base/file.h"
#include "base/secret.h"
#include "forward/send.h"

#define SPLUNK_PATH "/services/collector/event"
#define MAX_ANSWER_SIZE 4096

typedef struct curl_slist Headers;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURL, curl_easy_cleanup)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Headers, curl_slist_free_all)

static bool is_splunk(const json_t *sink)
{
    return g_str_equal(json_get_string(sink, "type"), "splunk");
}

static char *url_of(const json_t *sink)
{
    const char *text = json_get_string(sink, "url");
    g_autoptr(GUri) url = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    if (is_splunk(sink) && url && strlen(g_uri_get_path(url)) <= 1)
        return g_uri_resolve_relative(text, SPLUNK_PATH, G_URI_FLAGS_ENCODED, NULL);
    return g_strdup(text);
}

/* The token's copies are not wiped: this process ends with its one request. */
static Headers *headers_for(const json_t *sink, GError **error)
{
    const char *path = json_get_string(sink, "token_file");
    g_autofree char *token = path ? file_read_text(path, SECRET_MAX_SIZE, error) : NULL;
    if (token)
        g_strstrip(token);
    if (path && (!token || !secret_check_value(path, reader_of(token, strlen(token)), error)))
        return NULL;

    bool is_cef = g_strcmp0(json_get_string(sink, "format"), "cef") == 0;
    Headers *headers = curl_slist_append(NULL, "Expect:");
    headers = curl_slist_append(headers, is_splunk(sink) ? "Content-Type: application/json"
                                         : is_cef        ? "Content-Type: text/plain"
                                                         : "Content-Type: application/x-ndjson");
    if (!token)
        return headers;
    g_autofree char *authorization =
        g_strconcat("Authorization: ", is_splunk(sink) ? "Splunk " : "Bearer ", token, NULL);
    return curl_slist_append(headers, authorization);
}

static size_t keep_start(char *bytes, size_t size, size_t count, void *data)
{
    GString *answer = data;
    g_string_append_len(answer, bytes, (gssize)MIN(size * count, MAX_ANSWER_SIZE - answer->len));
    return size * count;
}

static bool set_up_tls(CURL *curl, const json_t *sink)
{
    const char *authority = json_get_string(sink, "ca_file");
    authority = authority ? authority : g_getenv("SSL_CERT_FILE");
    return !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           (!authority || (!curl_easy_setopt(curl, CURLOPT_CAINFO, authority) &&
                           !curl_easy_setopt(curl, CURLOPT_CAPATH, (char *)NULL))) &&
           !curl_easy_setopt(curl, CURLOPT_SSLCERT, json_get_string(sink, "cert_file")) &&
           !curl_easy_setopt(curl, CURLOPT_SSLKEY, json_get_string(sink, "key_file"));
}

/* A page from some other server at that address says 200 too. */
static bool splunk_took_it(const GString *answer)
{
    g_autoptr(json_t) verdict = json_parse(answer->str, answer->len, NULL);
    return json_get_integer(verdict, "code", -1) == 0;
}

bool send_over_https(const json_t *sink, Reader batch, GError **error)
{
    g_autoptr(Headers) headers = headers_for(sink, error);
    if (!headers)
        return false;
    g_autofree char *url = url_of(sink);
    g_autoptr(GString) answer = g_string_new(NULL);
    char problem[CURL_ERROR_SIZE] = "";
    g_autoptr(CURL) curl = curl_easy_init();
    if (!curl || curl_easy_setopt(curl, CURLOPT_URL, url) || !set_up_tls(curl, sink) ||
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "https") ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "kosa8/" KOSA8_VERSION) ||
        curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers) ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, batch.at) ||
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)batch.left) ||
        curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) ||
        curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)SEND_SECONDS) ||
        curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_start) ||
        curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer) ||
        curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, problem))
        return fail(error, "sink.failed", "libcurl cannot make this request");

    long status = 0;
    CURLcode result = curl_easy_perform(curl);
    if (result != CURLE_OK || curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status))
        return fail(error, "sink.failed", "%s", *problem ? problem : curl_easy_strerror(result));
    /* Its body is never quoted, since it may echo the token. */
    if (status / 100 != 2)
        return fail(error, "sink.failed", "it answered with HTTP status %ld", status);
    return !is_splunk(sink) || splunk_took_it(answer) ||
           fail(error, "sink.failed", "its answer is not that of a Splunk collector");
}
